// Package auditlog appends whole lines to a file.
package auditlog

import (
	"errors"
	"io"
	"os"
	"runtime"
	"sync"
	"syscall"

	"github.com/gofrs/flock"
)

// New returns a Writer for the file at path, or for stdout if path is "-".
func New(path string) io.Writer {
	if path == "-" {
		return os.Stdout
	}
	// Opened so, a pipe that nobody reads is an error, and neither a wait nor a lost line.
	flags := os.O_WRONLY | os.O_APPEND | os.O_CREATE | syscall.O_NONBLOCK
	// A link that appears later, as after a rotation, is not the operator's.
	if _, err := os.Readlink(path); err != nil {
		flags |= noFollow
	}
	return &log{path: path, flags: flags}
}

// A log opens its file for each line, so that rotating it needs no signal.
type log struct {
	path  string
	flags int
	mu    sync.Mutex
}

func (l *log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := os.OpenFile(l.path, l.flags, 0o600)
	if err != nil {
		return 0, err
	}
	// The lock keeps a line that another glovebox is still writing from being taken for a broken one. On Windows it
	// would keep our own write out too.
	if lock := flock.New(l.path, flock.SetFlag(l.flags)); runtime.GOOS != "windows" && lock.Lock() == nil {
		defer lock.Close()
	}
	text := line
	if endsMidLine(file) {
		text = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return 0, err
	}
	return len(line), nil
}

// endsMidLine finds the half line that a full disk can leave, which must not spoil the next.
func endsMidLine(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	reader, err := os.Open(file.Name())
	if err != nil {
		return false
	}
	defer reader.Close()
	var last [1]byte
	_, err = reader.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}
