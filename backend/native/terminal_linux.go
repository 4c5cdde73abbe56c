package native

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// openTerminal makes a terminal for a sandbox that has no /dev/pts of its own, and returns its
// master and the path of its other end. Landlock can then allow that one, and none of the user's.
func openTerminal(uid int) (master *os.File, path string, err error) {
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, "", err
	}
	master = os.NewFile(uintptr(fd), "/dev/ptmx")
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	path = fmt.Sprint("/dev/pts/", number)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		err = os.Chown(path, uid, -1)
	}
	if err != nil {
		_ = master.Close()
		return nil, "", err
	}
	return master, path, nil
}
