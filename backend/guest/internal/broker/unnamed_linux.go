package broker

import (
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// countInterval is how often the files that have no name are measured.
const countInterval = 20 * time.Millisecond

// countUnnamed keeps the host told, from now on, of the space that open files with no name take up.
func (b *Broker) countUnnamed() {
	b.mayHaveUnnamed = true
	run := b.run
	if run == nil || !run.rules.CountUnnamed || run.counting {
		return
	}
	run.counting = true
	go func() {
		for last, running := int64(0), true; running; time.Sleep(countInterval) {
			total := b.unnamedBytes()
			b.mu.Lock()
			if running = b.run == run; running && (total != 0 || last != 0) {
				b.config.Host.Unnamed(protocol.Unnamed{Bytes: total})
			}
			b.mu.Unlock()
			last = total
		}
	}()
}

func (b *Broker) unnamedBytes() (total int64) {
	seen := map[inode]bool{}
	for _, process := range processes() {
		for _, link := range descriptorsOf(process) {
			// A file whose path is too long to read can only be in a folder that the program made.
			file, err := os.Readlink(link)
			var stat unix.Stat_t
			if (errors.Is(err, unix.ENAMETOOLONG) || strings.HasSuffix(file, deleted) && b.zoneOf(file) == writable) &&
				unix.Stat(link, &stat) == nil && stat.Nlink == 0 && !seen[inodeOf(&stat)] {
				seen[inodeOf(&stat)] = true
				total += stat.Blocks * 512
			}
		}
	}
	return total
}

// processes returns the folders in /proc of all processes but the guest. With no PID namespace the host's are among
// them, but Landlock keeps their descriptors out of sight.
func processes() (folders []string) {
	self, _ := os.Readlink("/proc/self")
	for _, name := range namesIn("/proc") {
		if name[0] >= '1' && name[0] <= '9' && name != self {
			folders = append(folders, "/proc/"+name)
		}
	}
	return folders
}

func descriptorsOf(process string) (links []string) {
	for _, name := range namesIn(process + "/fd") {
		links = append(links, process+"/fd/"+name)
	}
	return links
}

func namesIn(folder string) []string {
	file, names, err := list(unix.AT_FDCWD, folder)
	if err == nil {
		_ = file.Close()
	}
	return names
}
