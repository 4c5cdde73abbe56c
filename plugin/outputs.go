package plugin

import (
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
)

// Outputs expire after a day, or sooner when a session has this many bytes of them.
const (
	outputLife  = 24 * time.Hour
	outputQuota = 2 << 30
)

// outputs is a session's folder of spill files and figures.
type outputs struct {
	dir string

	mu      sync.Mutex
	count   int
	kept    []keptFile // oldest first
	size    int64
	expired time.Time
}

type keptFile struct {
	path string
	size int64
}

func newOutputs(stateDir string) *outputs {
	return &outputs{dir: filepath.Join(stateDir, "outputs", ownedname.New())}
}

// ensure makes the folder, and now and then removes what has expired in any session's.
func (o *outputs) ensure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.expired) > time.Hour {
		o.expired = time.Now()
		expireOutputs(filepath.Dir(o.dir), o.expired)
	}
	if exists(o.dir) {
		return nil
	}
	err := os.MkdirAll(o.dir, 0o700)
	if err == nil && os.Getuid() == 0 {
		// Programs run as another user. The parent still keeps everyone else out.
		err = os.Chmod(o.dir, 0o755)
	}
	if err != nil {
		return fmt.Errorf("cannot write to the state folder: %w; free some space or use --state-dir", err)
	}
	return nil
}

func expireOutputs(parent string, now time.Time) {
	sessions, _ := os.ReadDir(parent)
	for _, session := range sessions {
		dir := filepath.Join(parent, session.Name())
		files, _ := os.ReadDir(dir)
		for _, file := range files {
			if info, err := file.Info(); err == nil && now.Sub(info.ModTime()) > outputLife {
				_ = os.Remove(filepath.Join(dir, file.Name()))
			}
		}
		if ownedname.Orphaned(session.Name()) {
			_ = os.Remove(dir) // only if empty
		}
	}
}

func (o *outputs) create(name string, owner fileowner.Owner) (*os.File, error) {
	if err := o.ensure(); err != nil {
		return nil, err
	}
	o.mu.Lock()
	o.count++
	path := filepath.Join(o.dir, fmt.Sprintf("%d-%s", o.count, name))
	o.mu.Unlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if err := owner.Give(file); err != nil {
		o.finish(file, false)
		return nil, err
	}
	return file, nil
}

// finish closes a file from create, and keeps or removes it.
func (o *outputs) finish(file *os.File, keep bool) {
	info, err := file.Stat()
	_ = file.Close()
	if !keep || err != nil {
		_ = os.Remove(file.Name())
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept = append(o.kept, keptFile{file.Name(), info.Size()})
	for o.size += info.Size(); o.size > outputQuota; o.kept = o.kept[1:] {
		_ = os.Remove(o.kept[0].path)
		o.size -= o.kept[0].size
	}
}

func (o *outputs) close() { _ = os.Remove(o.dir) } // only if empty

// figureFiles stores the PNGs of one run as they arrive.
type figureFiles struct {
	outputs *outputs
	owner   fileowner.Owner
	files   []*figureFile
}

type figureFile struct {
	number, size int
	file         *os.File
	err          error
}

func (f *figureFiles) write(number int, part []byte) {
	if len(f.files) == 0 || f.files[len(f.files)-1].number != number {
		next := &figureFile{number: number}
		if len(part) < 8 || string(part[:8]) != "\x89PNG\r\n\x1a\n" {
			next.err = fmt.Errorf("it is not a PNG")
		} else {
			next.file, next.err = f.outputs.create("figure.png", f.owner)
		}
		f.files = append(f.files, next)
	}
	current := f.files[len(f.files)-1]
	if current.size += len(part); current.size > guest.MaxFigureBytes {
		current.err = fmt.Errorf("it is over the limit of %dMiB; draw it smaller", guest.MaxFigureBytes>>20)
	}
	if current.err == nil {
		_, current.err = current.file.Write(part)
	}
}

func (f *figureFiles) finish() (figures []figure, notes []string) {
	for _, each := range f.files {
		if each.file != nil {
			f.outputs.finish(each.file, each.err == nil)
		}
		if each.err != nil {
			notes = append(notes, fmt.Sprintf("figure %d was left out: %v", each.number+1, each.err))
		} else {
			figures = append(figures, figure{each.file.Name(), "image/png"})
		}
	}
	return figures, notes
}
