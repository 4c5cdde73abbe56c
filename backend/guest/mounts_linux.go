package guest

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// mountTable is the list of mounts, which also has those that another mount covers.
type mountTable struct {
	text string
	// lines has the first fields of each, by its escaped mount point.
	lines map[string][]string
}

// The places of the fields of /proc/self/mountinfo.
const deviceField, rootField, pointField, optionsField = 2, 3, 4, 5

func readMounts() mountTable {
	text, _ := os.ReadFile("/proc/self/mountinfo")
	m := mountTable{string(text), map[string][]string{}}
	for line := range strings.Lines(m.text) {
		if fields := strings.SplitN(line, " ", optionsField+1); len(fields) > optionsField {
			m.lines[fields[pointField]] = fields
		}
	}
	return m
}

// access returns ro or rw, if a mount is listed at path.
func (m mountTable) access(path string) string {
	if fields := m.lines[interior.EscapeMount(path)]; fields != nil {
		return fields[optionsField][:2]
	}
	for _, access := range []string{"rw", "ro"} {
		if strings.Contains(m.text, " "+path+" "+access) { // gVisor escapes nothing.
			return access
		}
	}
	return ""
}

// share returns what mounts have in common if each shows its own part of one tree.
func (m mountTable) share(path string) string {
	if fields := m.lines[interior.EscapeMount(path)]; fields != nil {
		if top, found := strings.CutSuffix(fields[pointField], strings.TrimRight(fields[rootField], "/")); found {
			return fields[deviceField] + top
		}
	}
	return ""
}

// outside returns a mount point, other than the root, that is in none of the folders.
func (m mountTable) outside(folders []string) string {
	for point := range m.lines {
		holds := func(folder string) bool { return strings.HasPrefix(point+"/", folder+"/") }
		if point != "/" && !slices.ContainsFunc(folders, holds) {
			return point
		}
	}
	return ""
}

// inspect describes what is at a path. The table only adds what old kernels and gVisor do not tell, and may be empty.
func (m mountTable) inspect(root root, path protocol.Path) protocol.File {
	var stat unix.Stat_t
	own := string(root) + path.Name // A mount has no link on the way to it.
	if unix.Lstat(own, &stat) != nil {
		return protocol.File{}
	}
	access := m.access(path.Name)
	file := protocol.File{
		Device: stat.Dev, Inode: stat.Ino, ModTime: stat.Mtim.Nano(),
		Mounted: access != "" || isMountPoint(own), Writable: isWritable(own, access), Share: m.share(path.Name),
	}
	if path.Hidden && stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		entries, _ := os.ReadDir(own)
		file.Content = int64(len(entries))
	} else if path.Hidden {
		file.Content = stat.Size
	}
	return file
}

func isMountPoint(path string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil &&
		stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// isWritable asks the mount that the path really leads to.
func isWritable(path, listed string) bool {
	const valid = 0x20 // This bit only says that the others are set.
	var stat unix.Statfs_t
	if unix.Statfs(path, &stat) != nil {
		return false
	}
	if stat.Flags&^valid != 0 {
		return stat.Flags&unix.ST_RDONLY == 0
	}
	// gVisor gives no flags.
	return listed == "rw" || unix.Access(path, unix.W_OK) == nil
}

// isInaccessible reports whether programs are denied a look into a folder.
func isInaccessible(folder string) bool {
	fd, err := unix.Open(folder+"/.", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	return errors.Is(err, fs.ErrPermission)
}
