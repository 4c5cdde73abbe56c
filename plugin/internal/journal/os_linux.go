package journal

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func (s *state) addSystemFacts(info fs.FileInfo) {
	stat := info.Sys().(*syscall.Stat_t)
	s.UID, s.GID = int(stat.Uid), int(stat.Gid)
	s.Device, s.Inode, s.Links = uint64(stat.Dev), stat.Ino, uint64(stat.Nlink) //nolint:unconvert // by architecture
	s.touched, s.allocated = time.Unix(stat.Ctim.Unix()), stat.Blocks*512
}

// chmod changes the mode of the file that info describes, and of no other that has taken its name.
func chmod(dir *os.Root, base string, info fs.FileInfo, mode fs.FileMode) error {
	f, err := dir.OpenFile(base, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if opened, err := f.Stat(); err != nil || !os.SameFile(info, opened) {
		return fmt.Errorf("%s changed while it was being opened", base)
	}
	return os.Chmod(fmt.Sprintf("/proc/self/fd/%d", f.Fd()), mode)
}

// setModified sets the time of a file, a folder or a link itself.
func setModified(dir *os.Root, base string, s state) error {
	f, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer f.Close()
	times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(s.Modified)}
	return unix.UtimesNanoAt(int(f.Fd()), base, times, unix.AT_SYMLINK_NOFOLLOW)
}

func hardLink(from *os.Root, fromBase string, to *os.Root, toBase string) error {
	fromFolder, err := from.Open(".")
	if err != nil {
		return err
	}
	defer fromFolder.Close()
	toFolder, err := to.Open(".")
	if err != nil {
		return err
	}
	defer toFolder.Close()
	return unix.Linkat(int(fromFolder.Fd()), fromBase, int(toFolder.Fd()), toBase, 0)
}
