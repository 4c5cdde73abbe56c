package jobs

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// nextNumber counts a tool's jobs in a file in dir, so that no id comes twice: not after a reload or a restart, and not
// from another server that shares the folder.
func nextNumber(dir, tool string) (int, error) {
	path := filepath.Join(dir, "last-"+tool+"-job")
	lock := flock.New(path+".lock", flock.SetFlag(os.O_CREATE|os.O_RDWR)) // NFS locks only what is open for writing.
	if err := lock.Lock(); err != nil {
		return 0, err
	}
	defer lock.Close()
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	number := 0
	_, _ = fmt.Fscan(file, &number) // A new file is empty.
	number++
	// The number only grows, so writing over it in place leaves nothing of the old one, and needs no free space.
	_, err = file.WriteAt(fmt.Appendln(nil, number), 0)
	return number, errors.Join(err, file.Close())
}
