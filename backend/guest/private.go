package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// part is the most of a file that goes in one message.
const part = 256 << 10

// A privateFolder has the files that a program needs from the guest, and those that it leaves for it. It is made on
// first use. The program can change it, so the guest follows no link out of it.
type privateFolder struct {
	// path is the sandbox's name for it, and own the guest's.
	path, own string
	root      *os.Root
}

func newPrivateFolder(root root) *privateFolder {
	temporary := cmp.Or(os.Getenv("TMPDIR"), os.Getenv("TEMP"), "/tmp")
	path := filepath.Join(temporary, fmt.Sprintf(".glovebox-%016x", rand.Uint64()))
	return &privateFolder{path: path, own: string(root) + path}
}

// openFolder opens the folder at path itself, and not one that a link there leads to.
func openFolder(path string) (*os.Root, error) {
	if info, err := os.Lstat(path); err != nil || !info.IsDir() {
		return nil, cmp.Or(err, error(syscall.ENOTDIR))
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	opened, _ := root.Stat(".")
	if named, _ := os.Lstat(path); !os.SameFile(opened, named) {
		return nil, errors.Join(syscall.ENOTDIR, root.Close())
	}
	return root, nil
}

func (p *privateFolder) open() (err error) {
	if p.root == nil {
		p.root, err = openFolder(p.own)
	}
	return err
}

// write makes a file, and returns its path.
func (p *privateFolder) write(name string, data []byte, mode fs.FileMode) (string, error) {
	_ = os.Mkdir(p.own, 0o700)
	if err := p.open(); err != nil {
		return "", err
	}
	return filepath.Join(p.path, name), p.root.WriteFile(name, data, mode)
}

// remove matters on the host, where the folder would outlive the guest.
func (p *privateFolder) remove() {
	if p.root != nil {
		_ = p.root.Close()
	}
	_ = os.RemoveAll(p.own)
}

// readFile returns up to limit bytes of a regular file, and nil for anything else.
func readFile(root *os.Root, name string, limit int) []byte {
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := io.ReadAll(io.LimitReader(file, int64(limit)))
	return data
}

// sendFigures sends the pictures that the shim has left, and removes them.
func (g *guest) sendFigures() {
	if g.private.open() != nil {
		return
	}
	entries, _ := fs.ReadDir(g.private.root.FS(), ".")
	entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !strings.HasSuffix(e.Name(), ".png") })
	for number, entry := range entries {
		if number < protocol.MaxFigures {
			for data := range slices.Chunk(readFile(g.private.root, entry.Name(), protocol.MaxFigureBytes+1), part) {
				_ = g.link.Send(protocol.Figure{Number: number, Data: data})
			}
		}
		_ = g.private.root.Remove(entry.Name())
	}
	if len(entries) > protocol.MaxFigures {
		g.note("only the first %d figures are returned", protocol.MaxFigures)
	}
}
