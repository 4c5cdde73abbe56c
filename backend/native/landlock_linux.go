package native

import (
	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
)

// A landlock is a version of the Landlock ABI, or 0 for none.
type landlock int

// The first versions that can do each thing.
const (
	landlockRename   landlock = 2 // Linux 5.19; before it, no file can move between folders
	landlockTruncate landlock = 3 // 6.2
	landlockIoctl    landlock = 5 // 6.10
	landlockScopes   landlock = 6 // 6.12: signals and abstract sockets
	landlockSockets  landlock = 9 // Unix sockets with a path
)

const (
	accessConnect = 1 << 16 // LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	accessRead    = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR |
		unix.LANDLOCK_ACCESS_FS_EXECUTE
	accessDevice = accessRead | unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE | accessIoctl
	accessIoctl  = unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	accessMknod  = unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	accessAll    = (1<<17 - 1) &^ (accessMknod | accessIoctl)
	// accessOfFiles is all that a rule may name for what is not a folder.
	accessOfFiles = accessDevice&^unix.LANDLOCK_ACCESS_FS_READ_DIR | accessConnect
)

func landlockVersion() landlock { return landlock(kernel.Landlock()) }

// handled returns the kinds of access that this version can deny.
func (l landlock) handled() uint64 {
	access := uint64(unix.LANDLOCK_ACCESS_FS_REFER - 1)
	for since, bit := range map[landlock]uint64{
		landlockRename:   unix.LANDLOCK_ACCESS_FS_REFER,
		landlockTruncate: unix.LANDLOCK_ACCESS_FS_TRUNCATE,
		landlockIoctl:    unix.LANDLOCK_ACCESS_FS_IOCTL_DEV,
		landlockSockets:  accessConnect,
	} {
		if l >= since {
			access |= bit
		}
	}
	return access
}

func (l landlock) ruleset() stage.Step {
	step := stage.Step{Op: stage.Ruleset, N: l.handled()}
	if l >= landlockScopes {
		step.M = unix.LANDLOCK_SCOPE_SIGNAL | unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET
	}
	return step
}

func (l landlock) allow(path string, dir bool, access uint64) stage.Step {
	if !dir {
		access &= accessOfFiles
	}
	return stage.Step{Op: stage.Allow, Path: path, N: access & l.handled()}
}
