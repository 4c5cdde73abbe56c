package trap

import "golang.org/x/sys/unix"

// legacyWrites and legacyOpens list the calls that newer architectures do without.
func legacyWrites() []uint32 {
	return []uint32{
		unix.SYS_CREAT, unix.SYS_MKDIR, unix.SYS_MKNOD, unix.SYS_SYMLINK, unix.SYS_LINK, unix.SYS_UNLINK,
		unix.SYS_RMDIR, unix.SYS_RENAME, unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_UTIME,
		unix.SYS_UTIMES, unix.SYS_FUTIMESAT,
	}
}

func legacyOpens() map[uint32]uint32 { return map[uint32]uint32{unix.SYS_OPEN: 1} }
