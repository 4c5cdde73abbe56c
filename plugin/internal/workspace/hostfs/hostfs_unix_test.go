//go:build unix

package hostfs

import (
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/policy"
)

// A yard is a workspace beside a folder whose one file must stay unread and unchanged.
type yard struct {
	*testing.T
	inside, outside string
	files           policy.Files
}

func newYard(t *testing.T) yard {
	root := testenv.SharedDir(t)
	y := yard{T: t, inside: root + "/in", outside: root + "/out"}
	y.files = policy.Files{Mode: policy.WorkspaceWrite, Write: []string{y.inside}}
	y.must(errors.Join(os.Mkdir(y.inside, 0o755), os.Mkdir(y.outside, 0o755),
		os.WriteFile(y.outside+"/f", []byte("secret"), 0o644)))
	t.Cleanup(func() {
		entries, _ := os.ReadDir(y.outside)
		if text, _ := os.ReadFile(y.outside + "/f"); len(entries) != 1 || string(text) != "secret" {
			t.Errorf("outside is now %v, with %q", entries, text)
		}
	})
	return y
}

func (y yard) must(err error) {
	y.Helper()
	if err != nil {
		y.Fatal(err)
	}
}

func (y yard) save(name string) error {
	f, err := Create(y.files, filepath.Join(y.inside, name), fileowner.For(y.inside))
	if err != nil {
		return err
	}
	_, _ = f.Write([]byte("saved"))
	_, _, err = f.Commit()
	return err
}

func (y yard) load(name string) (string, error) {
	f, err := Open(y.files, filepath.Join(y.inside, name))
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(f)
	if string(text) == "secret" {
		y.Errorf("%s led outside", name)
	}
	return string(text), err
}

func TestLinksAndSpecialFiles(t *testing.T) {
	y := newYard(t)
	y.must(errors.Join(syscall.Mkfifo(y.inside+"/fifo", 0o666), os.Mkdir(y.inside+"/dir", 0o755)))
	for name, target := range map[string]string{"to-dir": y.outside, "to-file": "../out/f", "dangling": "../out/new",
		"loop": "loop", "within": "dir"} {
		y.must(os.Symlink(target, filepath.Join(y.inside, name)))
	}
	for name, want := range map[string]string{
		"to-dir/f": "symbolic link", "to-dir/new/f": "symbolic link", "to-file": "symbolic " +
			"link", "dangling": "symbolic link",
		"loop": "too many levels", "fifo": "not a regular file", "fifo/f": "not a directory", "dir": "not a regular " +
			"file", "../out/f": "outside the workspace",
	} {
		_, loadErr := y.load(name)
		for _, err := range []error{y.save(name), loadErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", name, err, want)
			}
		}
	}
	y.must(y.save("within/f"))
	if text, err := y.load("dir/f"); text != "saved" {
		t.Errorf("through a link that stays inside: %q, %v", text, err)
	}
}

// These are given paths that had no links when they were judged.
func TestReadAndNamesFollowNoLink(t *testing.T) {
	y := newYard(t)
	y.must(errors.Join(y.save("dir/f"), os.Symlink(y.outside, y.inside+"/out"), os.Symlink("dir", y.inside+"/in"),
		os.Symlink("dir/f", y.inside+"/f")))
	for folder, works := range map[string]bool{"/dir": true, "/out": false, "/in": false} {
		_, _, readErr := Read(y.files, y.inside+folder+"/f", 9)
		if _, err := Names(y.files, y.inside+folder, 9); (err == nil) != works || (readErr == nil) != works {
			t.Errorf("%s: %v, %v", folder, readErr, err)
		}
	}
	if text, _, err := Read(y.files, y.inside+"/f", 9); err == nil {
		t.Errorf("read %q through a link", text)
	}
}

func TestNothingShowsUntilCommit(t *testing.T) {
	y := newYard(t)
	y.must(os.WriteFile(y.inside+"/old", []byte("old"), 0o700))
	for _, name := range []string{"old", "a/b/new"} {
		f, err := Create(y.files, filepath.Join(y.inside, name), fileowner.For(y.inside))
		y.must(err)
		_, _ = f.Write([]byte("half"))
		if text, _ := y.load(name); text == "half" {
			t.Errorf("%s shows before its commit", name)
		}
		f.Abort()
	}
	if entries, _ := os.ReadDir(y.inside); len(entries) != 1 {
		t.Errorf("an abort left %v", entries)
	}
	y.must(y.save("old"))
	if info, _ := os.Stat(y.inside + "/old"); info.Mode() != 0o700 || info.Size() != 5 {
		t.Errorf("after an update: %v", fs.FormatFileInfo(info))
	}
}

func TestRandomLinksNeverLeadOut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	path := func(names ...string) (p string) {
		for range 1 + random.IntN(3) {
			p += names[random.IntN(len(names))] + "/"
		}
		return strings.TrimSuffix(p, "/")
	}
	saved := 0
	for range 30 {
		y := newYard(t)
		y.must(os.Mkdir(y.inside+"/d", 0o755))
		for _, name := range []string{"a", "b", "d/a", "d/f"} {
			y.must(os.Symlink(path("..", "../out", "a", "d", "f", y.outside), filepath.Join(y.inside, name)))
		}
		for range 20 {
			name := path("a", "b", "d", "f", "out")
			_, _ = y.load(name)
			if y.save(name) == nil {
				saved++
			}
		}
	}
	if saved == 0 {
		t.Error("nothing could be saved")
	}
}

func TestAFolderSwappedForALinkNeverLeadsOut(t *testing.T) {
	y := newYard(t)
	y.must(errors.Join(os.Mkdir(y.inside+"/dir", 0o755), os.Symlink(y.outside, y.inside+"/link"),
		os.WriteFile(y.inside+"/dir/f", nil, 0o644)))
	done := make(chan struct{})
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for round := 0; ; round++ {
			for _, name := range []string{"/dir", "/link"} {
				for os.Rename(y.inside+name, y.inside+"/x") != nil && hostpath.Exists(y.inside+name) {
					_ = os.RemoveAll(y.inside + "/x") // A save found nothing there, and made the folder.
				}
				if round%64 == 0 { // On a busy machine, the other side seldom runs at the same time.
					time.Sleep(time.Millisecond)
				}
				_ = os.Rename(y.inside+"/x", y.inside+name)
			}
			select {
			case <-done:
				return
			default:
			}
		}
	})
	// Unless attempts both succeed and meet the link, the race was not run.
	var loaded, saved, refused int
	for tries, began := 0, time.Now(); tries < 20000 || min(loaded, saved, refused) < 20; tries++ {
		if tries > 20000 && time.Since(began) > 30*time.Second {
			t.Errorf("only %d loads and %d saves got through, and %d met the link", loaded, saved, refused)
			break
		}
		if _, err := y.load("x/f"); err == nil {
			loaded++
		} else if errors.As(err, new(*policy.Denial)) {
			refused++
		}
		if tries%100 == 0 && y.save("x/f") == nil {
			saved++
		}
	}
	close(done)
	swapper.Wait()
	y.must(y.save("other/f"))
}
