package broker

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// The first versions of Landlock that can do each thing.
const (
	landlockRename   = 2 // Linux 5.19; before it, no file could move between two scratch folders
	landlockTruncate = 3 // 6.2
	landlockSignals  = 6 // 6.12
	landlockSockets  = 9 // Unix sockets that were made outside the domain
)

// Ruleset returns the program's Landlock ruleset, for the caller to enforce and close. It leaves reading alone.
// Without one, a program can get past the broker by changing a path while its call is stopped.
func (b *Broker) Ruleset() (fd int, err error) { return b.ruleset(kernel.Landlock()) }

func (b *Broker) ruleset(version int) (fd int, err error) {
	const (
		toFiles   = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE
		toFolders = unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
			unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
			unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_REFER
		toDevices = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	)
	if version < landlockRename {
		return -1, errors.New("it needs Landlock from Linux 5.19 or later")
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: toFiles | toFolders | toDevices}
	if version < landlockTruncate {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if version >= landlockSignals {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
		if b.config.Root != "" { // A substitute socket is of the guest's network namespace, which sandboxes share.
			attr.Scoped |= unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
		}
	}
	if version >= landlockSockets {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return -1, fmt.Errorf("make a Landlock ruleset: %w", errno)
	}
	fd = int(ruleset)
	for _, root := range b.roots {
		if root.zone == scratch {
			err = errors.Join(err, allow(fd, b.inRoot(root.path), attr.Handled_access_fs&(toFiles|toFolders)))
		}
	}
	for _, devices := range slices.Concat(b.besideMounts("/dev"), b.besideMounts("/proc")) {
		err = errors.Join(err, allow(fd, b.inRoot(devices), attr.Handled_access_fs&toFiles))
	}
	for _, socket := range b.config.Writable {
		var stat unix.Stat_t
		if socket = b.inRoot(socket); unix.Stat(socket, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFSOCK {
			err = errors.Join(err, allow(fd, socket, attr.Handled_access_fs&unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX))
		}
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.landlock = version
	return fd, nil
}

// besideMounts returns folder, or if a rule for it would cover a writable mount, those of its entries that would not.
func (b *Broker) besideMounts(folder string) []string {
	covers := func(file string) bool {
		return slices.ContainsFunc(b.roots, func(m root) bool {
			return m.zone == writable && hostpath.WithinAsWritten(file, m.path)
		})
	}
	if !covers(folder) {
		return []string{folder}
	}
	var files []string
	entries, _ := os.ReadDir(b.inRoot(folder))
	for _, entry := range entries {
		files = append(files, path.Join(folder, entry.Name()))
	}
	return slices.DeleteFunc(files, covers)
}

func allow(ruleset int, file string, access uint64) error {
	fd, err := openPath(unix.AT_FDCWD, file, unix.O_NOFOLLOW)
	if err != nil {
		return fmt.Errorf("open %s: %w", file, err)
	}
	defer unix.Close(fd)
	if access == 0 {
		return nil
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		uintptr(ruleset), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return fmt.Errorf("allow writing to %s: %w", file, errno)
	}
	return nil
}
