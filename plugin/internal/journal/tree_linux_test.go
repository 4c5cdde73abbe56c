package journal

import (
	"io/fs"
	"os"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestALockedFolderKeepsAModeThatIsSetWhileItIsRead(t *testing.T) {
	if !testenv.AsUser(t) { // Root is lent nothing.
		return
	}
	for meanwhile, want := range map[fs.FileMode]fs.FileMode{0: 0o200, 0o750: 0o750} {
		root := t.TempDir()
		folder := root + "/locked"
		if err := os.Mkdir(folder, 0o200); err != nil {
			t.Fatal(err)
		}
		reader := &tree{roots: []string{root}, need: toRead}
		if _, _, err := reader.parent(folder + "/file"); err != nil {
			t.Fatal(err)
		}
		if meanwhile != 0 {
			_ = os.Chmod(folder, meanwhile)
		}
		reader.close()
		if info, err := os.Stat(folder); err != nil || info.Mode().Perm() != want {
			t.Errorf("after a chmod to %o: got %v, %v", meanwhile, info, err)
		}
	}
}
