package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func (s *state) addSystemFacts(info fs.FileInfo) {
	stat := info.Sys().(*syscall.Stat_t)
	s.UID, s.GID = int(stat.Uid), int(stat.Gid)
	s.Device, s.Inode, s.Links = uint64(stat.Dev), stat.Ino, uint64(stat.Nlink) //nolint:unconvert // by architecture
	s.ctime, s.allocated = stat.Ctim.Nano(), stat.Blocks*512
}

// procPath names an open file, whatever has become of its path.
func procPath(f *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", f.Fd()) }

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
	return os.Chmod(procPath(f), mode)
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

// linkOut gives a file another name, at a path that no program can influence. It does not if the file is no longer as
// expected, or might still be written through a descriptor.
func linkOut(t *tree, path string, expected state, target string) bool {
	dir, base, err := t.parentFile(path)
	if err != nil || unix.Linkat(int(dir.Fd()), base, unix.AT_FDCWD, target, 0) != nil {
		return false
	}
	fd, err := unix.Open(target, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err == nil {
		defer unix.Close(fd)
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) == nil && stat.Ino == expected.Inode && stat.Size == expected.Size && stat.Nlink == 2 {
			if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
				return true
			}
		}
	}
	_ = os.Remove(target)
	return false
}

// hasWriter reports whether any process can write to a file that f reads: Linux grants a read lease only if none can.
// It is an error if the file system has no leases, or the file is someone else's.
func hasWriter(f *os.File) (bool, error) {
	_, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if errors.Is(err, unix.EAGAIN) {
		// A network file system also refuses so when it has no delegation from its server.
		var disk unix.Statfs_t
		err = unix.Fstatfs(int(f.Fd()), &disk)
		switch uint32(disk.Type) {
		case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC:
			err = errors.ErrUnsupported
		}
		return err == nil, err
	}
	if err == nil {
		_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return false, err
}

// writeBack cleans a file's pages. A write through a mapping changes the file's time only if its page was clean.
func writeBack(f *os.File) {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WAIT_BEFORE|unix.SYNC_FILE_RANGE_WRITE)
}

// dataIn returns the parts of a span that are not holes.
func dataIn(f *os.File, within span) (data []span) {
	for at := within.From; at < within.To; {
		from, err := f.Seek(at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || from >= within.To {
			break
		}
		to, holeErr := f.Seek(from, unix.SEEK_HOLE)
		if err != nil || holeErr != nil {
			return append(data, span{at, within.To})
		}
		data, at = append(data, span{from, min(to, within.To)}), to
	}
	return data
}

func punchHole(f *os.File, hole span) error {
	return unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, hole.From, hole.To-hole.From)
}

// reserve takes the space that writing a span will need, if the file system can say.
func reserve(f *os.File, data span) error {
	err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, data.From, data.To-data.From)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// openListing opens a folder for reading. A Root's own files look at every entry, which a listing of names and types
// does not need.
func openListing(dir *os.Root) (*os.File, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return os.Open(procPath(f))
}

// rename moves what is at a path in one tree to a path in another. With hardLink, it keeps its old name too.
func rename(fromTree, toTree *tree, from, to string, hardLink bool) error {
	fromFolder, fromBase, fromErr := fromTree.parentFile(from)
	toFolder, toBase, toErr := toTree.parentFile(to)
	switch {
	case fromErr != nil || toErr != nil:
		return errors.Join(fromErr, toErr)
	case hardLink:
		return unix.Linkat(int(fromFolder.Fd()), fromBase, int(toFolder.Fd()), toBase, 0)
	}
	return unix.Renameat(int(fromFolder.Fd()), fromBase, int(toFolder.Fd()), toBase)
}
