// Package outputs keeps what programs put out: their two streams in bounded memory, and files for figures and for
// streams that are too long to show.
package outputs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// Files expire after a day, or sooner when a session has too many bytes of them.
const (
	retention    = 24 * time.Hour
	defaultQuota = 2 << 30
)

var errExpired = errors.New("it made way for newer outputs")

// A Store is one session's folder of spill files and figures. It is safe for concurrent use.
type Store struct {
	// Dir is the folder. Its parent holds the folders of other sessions.
	Dir   string
	quota int64

	mu         sync.Mutex
	created    int
	files      []*file // oldest first
	size       int64
	lastExpiry time.Time
}

// NewStore returns a Store in the state folder. It makes nothing yet.
func NewStore(stateDir string) *Store {
	return &Store{Dir: filepath.Join(stateDir, "outputs", ownedname.New()), quota: defaultQuota}
}

// MakeDir makes the folder, and now and then removes what has expired in any session's.
func (s *Store) MakeDir() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.lastExpiry) > time.Hour {
		s.lastExpiry = time.Now()
		removeExpired(filepath.Dir(s.Dir), s.lastExpiry)
	}
	if _, err := os.Lstat(s.Dir); err == nil {
		return nil
	}
	err := os.MkdirAll(s.Dir, 0o700)
	if err == nil && os.Getuid() == 0 {
		// Programs run as another user. The parent still keeps everyone else out.
		err = os.Chmod(s.Dir, 0o755)
	}
	if err != nil {
		return fmt.Errorf("cannot write to the state folder: %w; free some space or use --state-dir", err)
	}
	return nil
}

// Close removes the folder if it is empty.
func (s *Store) Close() { _ = os.Remove(s.Dir) }

func removeExpired(parent string, now time.Time) {
	sessions, _ := os.ReadDir(parent)
	for _, session := range sessions {
		dir := filepath.Join(parent, session.Name())
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if info, err := entry.Info(); err == nil && now.Sub(info.ModTime()) > retention {
				_ = os.Remove(filepath.Join(dir, entry.Name()))
			}
		}
		if ownedname.Orphaned(session.Name()) {
			_ = os.Remove(dir) // This fails unless it is empty.
		}
	}
}

// A file counts against its store's quota while it grows.
type file struct {
	store  *Store
	handle *os.File
	// The store's lock guards these.
	size    int64
	removed bool
}

func (s *Store) create(name string, owner fileowner.Owner) (*file, error) {
	if err := s.MakeDir(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created++
	path := filepath.Join(s.Dir, fmt.Sprintf("%d-%s", s.created, name))
	handle, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	f := &file{store: s, handle: handle}
	s.files = append(s.files, f)
	if err := owner.Give(handle); err != nil {
		s.remove(f)
		return nil, err
	}
	return f, nil
}

// remove is called with the lock held. Closing the file frees its space even if it was still being written.
func (s *Store) remove(f *file) {
	if f.removed {
		return
	}
	_ = f.handle.Close()
	_ = os.Remove(f.path())
	f.removed = true
	s.size -= f.size
	s.files = slices.DeleteFunc(s.files, func(other *file) bool { return other == f })
}

func (f *file) path() string { return f.handle.Name() }

// write first removes the oldest files until there is room.
func (f *file) write(p []byte) error {
	if !f.reserve(int64(len(p))) {
		return errExpired
	}
	_, err := f.handle.Write(p)
	return err
}

func (f *file) reserve(size int64) bool {
	s := f.store
	s.mu.Lock()
	defer s.mu.Unlock()
	for !f.removed && s.size+size > s.quota {
		s.remove(s.files[0])
	}
	if !f.removed {
		f.size += size
		s.size += size
	}
	return !f.removed
}

// finish closes the file, and removes it unless it is to be kept.
func (f *file) finish(keep bool) {
	f.store.mu.Lock()
	defer f.store.mu.Unlock()
	_ = f.handle.Close()
	if !keep {
		f.store.remove(f)
	}
}
