package backend

import (
	"os"

	"golang.org/x/sys/unix"
)

// An inode guards against Linux giving a removed file's number to its replacement.
type inode struct {
	// handle holds the inode's generation, and costs no descriptor: a Spec may have thousands of mounts.
	handle string
	// held keeps the number in use instead, on a filesystem that has no handles.
	held *os.File
}

func markInode(path string) inode {
	if handle := handleOf(path); handle != "" {
		return inode{handle: handle}
	}
	held, _ := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	return inode{held: held}
}

// isAt reports whether the file at path, which has the inode's number, is the one that was marked.
func (i inode) isAt(path string) bool {
	return i.held != nil || i.handle != "" && i.handle == handleOf(path)
}

func (i inode) release() { _ = i.held.Close() }

func handleOf(path string) string {
	handle, _, err := unix.NameToHandleAt(unix.AT_FDCWD, path, 0)
	if err != nil {
		return ""
	}
	return string(handle.Bytes())
}
