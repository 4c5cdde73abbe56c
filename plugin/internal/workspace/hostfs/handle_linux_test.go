package hostfs

import (
	"errors"
	"io/fs"
	"os"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// An os.Root follows a link that stays inside it, which may lead to what the policy hides.
func TestANameSwappedForALinkNeverOpensItsNeighbour(t *testing.T) {
	t.Run("a file", func(t *testing.T) {
		create := func(path string) error { return os.WriteFile(path, nil, 0o644) }
		openWhileSwapping(t, create, func(dir *os.Root) (fs.FileInfo, error) {
			file, err := OpenIn(dir, "name", os.O_RDONLY)
			if err != nil {
				return nil, err
			}
			defer file.Close()
			return file.Stat()
		})
	})
	t.Run("a folder", func(t *testing.T) {
		create := func(path string) error { return os.Mkdir(path, 0o755) }
		openWhileSwapping(t, create, func(dir *os.Root) (fs.FileInfo, error) {
			folder, err := Enter(dir, "name")
			if err != nil {
				return nil, err
			}
			defer folder.Close()
			return folder.Stat(".")
		})
	})
}

// openWhileSwapping calls open again and again, while "name" changes places with a link to "hidden".
func openWhileSwapping(t *testing.T, create func(path string) error, open func(*os.Root) (fs.FileInfo, error)) {
	y := newYard(t)
	name, link := y.inside+"/name", y.inside+"/link"
	y.must(errors.Join(create(name), create(y.inside+"/hidden"), os.Symlink("hidden", link)))
	genuine, err := os.Stat(name)
	y.must(err)
	dir, err := os.OpenRoot(y.inside)
	y.must(err)
	defer dir.Close()
	var swapper sync.WaitGroup
	t.Cleanup(swapper.Wait)
	swapper.Go(func() {
		for t.Context().Err() == nil {
			_ = unix.Renameat2(unix.AT_FDCWD, name, unix.AT_FDCWD, link, unix.RENAME_EXCHANGE)
		}
	})

	// The race has been run once a swap has come between the look at the name and its opening.
	var opened, caught int
	for began := time.Now(); min(opened, caught) < 3; {
		switch info, err := open(dir); {
		case time.Since(began) > time.Minute:
			t.Fatalf("only %d attempts got through, and %d were caught in the swap", opened, caught)
		case err == nil && !os.SameFile(info, genuine):
			t.Fatal("the link was followed")
		case err == nil:
			opened++
		case err.Error() == changed(dir, "name").Error():
			caught++
		}
	}
}
