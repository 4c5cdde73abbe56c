package stage

import (
	"syscall"
	"unsafe"
)

const (
	atCwd       = ^uintptr(99)
	atEmptyPath = 0x1000
	atRecursive = 0x8000
)

// open returns a handle on path, and follows no symbolic link on the way: one
// could have been put there since the path was approved.
func open(path string) (int, error) {
	const oPath, resolveNoSymlinks = 0x200000, 4
	name, err := syscall.BytePtrFromString(path)
	if err != nil {
		return -1, err
	}
	how := [3]uint64{oPath | syscall.O_CLOEXEC, 0, resolveNoSymlinks}
	if path == "/proc/self/exe" {
		how[2] = 0 // This link is the kernel's own.
	}
	return call(sysOpenat2, atCwd, uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(&how)), unsafe.Sizeof(how), 0)
}

func enter() error {
	// Any folder will do: pivot_root uncovers it again.
	const spot = "/dev"
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := syscall.Mount("tmpfs", spot, "tmpfs", syscall.MS_NOSUID|syscall.MS_NODEV, "mode=0755"); err != nil {
		return err
	}
	if err := syscall.Mkdir(spot+Host, 0o700); err != nil {
		return err
	}
	return syscall.PivotRoot(spot, spot+Host)
}

func detach() error {
	if err := syscall.Chdir("/"); err != nil {
		return err
	}
	if err := syscall.Unmount(Host, syscall.MNT_DETACH); err != nil {
		return err
	}
	return syscall.Rmdir(Host)
}

func mount(kind, path, options string, flags uintptr) error {
	target, err := open(path)
	if err != nil {
		return err
	}
	defer syscall.Close(target)
	if err := syscall.Fchdir(target); err != nil {
		return err
	}
	return syscall.Mount(kind, ".", kind, flags, options)
}

func bind(source, path string, attributes uint64) error {
	const openTreeClone, moveEmptyPaths = 1, 0x44
	from, err := open(source)
	if err != nil {
		return err
	}
	defer syscall.Close(from)
	target, err := open(path)
	if err != nil {
		return err
	}
	defer syscall.Close(target)
	empty := new(byte)
	const flags = openTreeClone | syscall.O_CLOEXEC | atEmptyPath | atRecursive
	tree, err := call(sysOpenTree, uintptr(from), uintptr(unsafe.Pointer(empty)), flags, 0, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(tree)
	if err := setAttributes(tree, attributes, atRecursive); err != nil {
		return err
	}
	_, err = call(sysMoveMount, uintptr(tree), uintptr(unsafe.Pointer(empty)),
		uintptr(target), uintptr(unsafe.Pointer(empty)), moveEmptyPaths)
	return err
}

func seal(path string) error {
	const readOnly = 1
	fd, err := open(path)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return setAttributes(fd, readOnly, 0)
}

func setAttributes(fd int, set uint64, flags uintptr) error {
	attr := [4]uint64{set}
	_, err := call(sysMountSetattr, uintptr(fd), uintptr(unsafe.Pointer(new(byte))), atEmptyPath|flags,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	return err
}
