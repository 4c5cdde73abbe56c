package compat

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// TestJournal takes back two runs that a release recorded. glovebox was killed during the second.
func TestJournal(t *testing.T) {
	t.Parallel()
	eachReleaseWith(t, "journal.json", func(t *testing.T, release string) {
		testenv.Root(t) // The journal names the files' owner.
		flags := append(testenv.Backend(t, "native"), "--workspace", "ws", "--state-dir", "state")
		if recording(release) {
			keep(t, release, "journal.json", recordJournal(t, newUser(t), flags))
		}
		u := newUser(t)
		var released snapshot
		must(t, json.Unmarshal([]byte(read(t, release, "journal.json")), &released))
		released.restore(t, u.dir)

		var runs []string
		listed := u.run(t, append([]string{"changes", "--json"}, flags...)...)
		for _, match := range regexp.MustCompile(`"runId": ?"(\w+)"`).FindAllStringSubmatch(listed, -1) {
			runs = append(runs, match[1])
		}
		if len(runs) != 2 || !strings.Contains(listed, `"interrupted"`) {
			t.Fatalf("want two runs, one of them interrupted, got %s", listed)
		}
		diff := u.run(t, append([]string{"changes", "--diff", runs[1]}, flags...)...)
		if !strings.Contains(diff, " one\n+more\n") || !strings.Contains(diff, "-two\n") {
			t.Errorf("the first run's diff is\n%s", diff)
		}
		for _, run := range runs {
			u.run(t, append([]string{"undo", run}, flags...)...)
		}
		got := map[string]string{}
		for _, f := range takeSnapshot(t, u.dir, "ws").Files {
			got[f.Path] = fmt.Sprint(f.Mode, " ", f.Content)
		}
		want := map[string]string{
			"ws": "drwxr-xr-x ", "ws/a": "-rw-r--r-- one\n", "ws/gone": "-rw-r--r-- two\n",
			"ws/d": "drwxr-xr-x ", "ws/d/é 100%": "-rw-r--r-- three\n",
		}
		if !maps.Equal(got, want) {
			t.Errorf("after both undos: got %q, want %q", got, want)
		}
	})
}

func recordJournal(t *testing.T, u user, flags []string) string {
	must(t, os.MkdirAll(filepath.Join(u.dir, "ws/d"), 0o755))
	for name, text := range map[string]string{"a": "one\n", "gone": "two\n", "d/é 100%": "three\n"} {
		must(t, os.WriteFile(filepath.Join(u.dir, "ws", name), []byte(text), 0o644))
	}
	shell := slices.Concat([]string{"exec"}, flags, []string{"--", "sh", "-c"})
	u.run(t, append(shell, "echo more >> a; chmod 755 a; rm gone; mv d e; ln -s a link")...)
	killed := u.command(append(shell, "echo last >> a; mkdir n; echo new > n/f; echo done; sleep 60")...)
	out, err := killed.StdoutPipe()
	must(t, err)
	must(t, killed.Start())
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
	must(t, killed.Process.Kill())
	_ = killed.Wait()
	text, err := json.MarshalIndent(takeSnapshot(t, u.dir, "ws", "state/journal"), "", " ")
	must(t, err)
	return string(text) + "\n"
}

// A snapshot is some folders below Root, with all that a journal notes of their files.
type snapshot struct {
	Root  string
	Taken time.Time
	Files []file
}

type file struct {
	Path string
	Mode fs.FileMode
	// Content is a file's text, or a link's target.
	Content  string
	Modified time.Time
	// Identity is the device and the inode, as the journal writes them.
	Identity string
}

func identity(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf(`"device":%d,"inode":%d,`, stat.Dev, stat.Ino)
}

func takeSnapshot(t *testing.T, root string, folders ...string) snapshot {
	s := snapshot{Root: root, Taken: time.Now()}
	for _, folder := range folders {
		must(t, filepath.Walk(filepath.Join(root, folder), func(path string, info fs.FileInfo, err error) error {
			must(t, err)
			f := file{path[len(root)+1:], info.Mode(), "", info.ModTime(), identity(info)}
			if info.Mode().IsRegular() {
				f.Content = read(t, path)
			} else if !info.IsDir() {
				f.Content, err = os.Readlink(path)
			}
			s.Files = append(s.Files, f)
			return err
		}))
	}
	return s
}

// restore makes the files again below root, as if the snapshot had been taken there just now. A journal names paths,
// inodes and times, so those are translated; nothing else in it is changed.
func (s snapshot) restore(t *testing.T, root string) {
	shift := time.Since(s.Taken)
	folderOf := func(root string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(root+"/ws"))) }
	pairs := []string{s.Root, root, folderOf(s.Root), folderOf(root)}
	times := regexp.MustCompile(`\b0?\d{19}\b|\d{4}-\d\d-\d\dT[\d:.]+Z`)
	translate := func(text string) string {
		return times.ReplaceAllStringFunc(strings.NewReplacer(pairs...).Replace(text), func(old string) string {
			if date, err := time.Parse(time.RFC3339, old); err == nil {
				return date.Add(shift).Format(time.RFC3339Nano)
			}
			nanoseconds, _ := strconv.ParseInt(old, 10, 64)
			return fmt.Sprintf("%0*d", len(old), nanoseconds+int64(shift))
		})
	}
	for _, f := range s.Files { // The workspace comes before the journal.
		path := filepath.Join(root, translate(f.Path))
		switch f.Mode.Type() {
		case fs.ModeDir:
			must(t, os.MkdirAll(path, f.Mode))
		case fs.ModeSymlink:
			must(t, os.Symlink(f.Content, path))
		default:
			must(t, os.WriteFile(path, []byte(translate(f.Content)), f.Mode))
		}
		info, err := os.Lstat(path)
		must(t, err)
		pairs = append(pairs, f.Identity, identity(info))
	}
	for _, f := range s.Files {
		path := filepath.Join(root, translate(f.Path))
		modified := unix.NsecToTimespec(f.Modified.Add(shift).UnixNano())
		must(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW))
	}
}
