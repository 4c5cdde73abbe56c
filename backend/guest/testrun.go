package guest

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// setUpTestRun makes the folder in which a TestRun runs.
func (r *run) setUpTestRun() (err error) {
	r.Workdir = filepath.Join(filepath.Dir(r.private.path), "submission")
	if err := os.Mkdir(r.root.at(r.Workdir), 0o777); err != nil {
		return err
	}
	if r.folder, err = openFolder(r.root.at(r.Workdir)); err != nil {
		return err
	}
	for name, content := range r.TestRun.Files {
		if err := r.folder.MkdirAll(path.Dir(name), 0o777); err != nil {
			return err
		}
		// A request has no way to say which files are scripts, so any may be run.
		if err := r.folder.WriteFile(name, content, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// nextTimeCheck returns the soonest moment at which every core together could have used what is left of the limit.
func (r *run) nextTimeCheck(used time.Duration) <-chan time.Time {
	if r.TestRun == nil || r.TestRun.CPU == 0 {
		return nil
	}
	return time.After(max((r.TestRun.CPU-used)/time.Duration(runtime.NumCPU()), 20*time.Millisecond))
}

func (r *run) usedTime() time.Duration {
	used := r.system.reapedTime() - r.process.timeBefore
	for _, process := range r.root.processes().Descendants() {
		used += process.CPU
	}
	return used
}

// checkTime kills a program that has used up its processor time.
func (r *run) checkTime() (next <-chan time.Time) {
	used := r.usedTime()
	if used <= r.TestRun.CPU {
		return r.nextTimeCheck(used)
	}
	r.exit.CPU = used
	r.kill(protocol.Kill{})
	return nil
}

func (r *run) nextSleepCheck() <-chan time.Time {
	if r.TestRun == nil || !r.TestRun.ReportAsleep {
		return nil
	}
	return time.After(200 * time.Millisecond)
}

func (r *run) checkSleep() (next <-chan time.Time) {
	used := r.usedTime()
	if asleep := used == r.lastUsed; asleep != r.asleep {
		r.asleep = asleep
		_ = r.link.Send(protocol.Asleep{Now: asleep})
	}
	r.lastUsed = used
	return r.nextSleepCheck()
}

func (r *run) sendCollected() {
	names, room := r.TestRun.Collect, protocol.MaxCollected
	if r.TestRun.CollectNew {
		_ = fs.WalkDir(r.folder.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if _, given := r.TestRun.Files[name]; err == nil && !given && entry.Type().IsRegular() {
				names = append(names, name)
			}
			return nil
		})
	}
	for _, name := range names[:min(len(names), protocol.MaxCollectedFiles)] {
		content := readFile(r.folder, name, room+1)
		switch {
		case content == nil:
		case len(content) > room:
			r.note("%s was not collected: the limit is 16 MiB for all files", name)
		case len(content) == 0:
			_ = r.link.Send(protocol.Collected{Name: name})
		default:
			room -= len(content)
			for data := range slices.Chunk(content, part) {
				_ = r.link.Send(protocol.Collected{Name: name, Data: data})
			}
		}
	}
}
