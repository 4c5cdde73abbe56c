package unpacked

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/glovebox-sh/glovebox/internal/interior"
)

// A tree is a root file system being built from layers that nobody vouches for.
//
// Symbolic links in a name's folders are resolved as they would be inside a
// sandbox, and its last part is never followed. Every change then goes through
// an os.Root, which is a second fence. All files belong to the caller and all
// can be read by everyone, so one tree serves a sandbox of any uid.
type tree struct {
	root *os.Root
	// Sparse files write more than is read; padding reads more than is written.
	read, written budget

	fresh    map[string]bool      // made by this layer, so safe from its whiteouts
	resolved map[string]string    // folders known to exist, by a layer's name for them
	times    map[string]time.Time // of folders, set once they stop changing
}

func newTree(dir string, limit budget) (*tree, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	return &tree{
		root: root, read: limit, written: limit,
		resolved: map[string]string{}, times: map[string]time.Time{},
	}, nil
}

// resolve returns where name lies in the tree, and makes the folders above it.
func (t *tree) resolve(name string) (string, error) {
	dir, ok := t.resolved[path.Dir(name)]
	if !ok {
		full, err := securejoin.SecureJoin(t.root.Name(), path.Dir(name))
		if err != nil {
			return "", err
		}
		if dir, err = filepath.Rel(t.root.Name(), full); err != nil {
			return "", err
		}
		if err := t.makeDirs(dir); err != nil {
			return "", err
		}
		t.resolved[path.Dir(name)] = dir
	}
	return path.Join(dir, path.Base(name)), nil
}

func (t *tree) makeDirs(dir string) error {
	if _, err := t.root.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := t.written.spend(0, 1); err != nil {
		return err
	}
	if err := t.makeDirs(path.Dir(dir)); err != nil {
		return err
	}
	return t.mkdir(dir)
}

func (t *tree) mkdir(name string) error {
	if err := t.root.Mkdir(name, 0o755); err != nil {
		return err
	}
	return t.root.Chmod(name, 0o755) // whatever the umask
}

// replace calls create, and again after removing anything that was in its way.
func (t *tree) replace(name string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := t.remove(name); err != nil {
		return err
	}
	return create()
}

func (t *tree) remove(name string) error {
	clear(t.resolved)
	return t.root.RemoveAll(name)
}

func (t *tree) isDir(name string) bool {
	info, err := t.root.Lstat(name)
	return err == nil && info.IsDir()
}

func (t *tree) addDir(name string, modified time.Time) error {
	t.times[name] = modified
	if t.isDir(name) {
		return nil
	}
	return t.replace(name, func() error { return t.mkdir(name) })
}

func (t *tree) addFile(name string, header *tar.Header, content io.Reader) error {
	if err := t.written.spend(header.Size, 0); err != nil {
		return err
	}
	mode := fs.FileMode(0o644)
	if header.Mode&0o111 != 0 {
		mode = 0o755
	}
	return t.replace(name, func() error {
		file, err := t.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
			return err
		}
		// Python recompiles a module on every import if its time has changed.
		return t.root.Chtimes(name, header.ModTime, header.ModTime)
	})
}

func (t *tree) addLink(name, target string) error {
	target, err := entryName(target)
	if err == nil {
		target, err = t.resolve(target)
	}
	if err != nil || target == name {
		return err
	}
	if info, err := t.root.Lstat(target); err != nil || info.IsDir() {
		return fmt.Errorf("it is a hard link to %.200q, which is not a file of the image", target)
	}
	return t.replace(name, func() error { return t.root.Link(target, name) })
}

// drop removes what lower layers put at or below name.
func (t *tree) drop(name string) error {
	if !t.fresh[name] {
		return t.remove(name)
	}
	return t.dropBelow(name)
}

func (t *tree) dropBelow(dir string) error {
	if !t.isDir(dir) {
		return nil
	}
	folder, err := t.root.Open(dir)
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	folder.Close()
	if err != nil {
		return err
	}
	// Charged, or a layer of repeated whiteouts would take quadratic time.
	if err := t.read.spend(0, int64(len(names))); err != nil {
		return err
	}
	for _, name := range names {
		if err := t.drop(path.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// finish adds the files that sandboxes mount their own over, and gives folders
// their times, by which fontconfig judges its cache.
func (t *tree) finish() error {
	for name := range interior.Etc(0, 0) {
		name, err := t.resolve("etc/" + name)
		if err != nil {
			return err
		}
		if info, err := t.root.Lstat(name); err == nil && info.Mode().IsRegular() {
			continue
		}
		if err := t.addFile(name, &tar.Header{}, strings.NewReader("")); err != nil {
			return err
		}
	}
	for dir, modified := range t.times {
		if t.isDir(dir) {
			if err := t.root.Chtimes(dir, modified, modified); err != nil {
				return err
			}
		}
	}
	return t.root.Chmod(".", 0o755)
}
