package unpacked

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// flush writes out the file system that holds path, so that a power cut cannot
// leave a published image with empty files.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}

func linkCount(info fs.FileInfo) int64 {
	return max(1, int64(info.Sys().(*syscall.Stat_t).Nlink))
}

// stamp includes the change time, which a tool that copies a file cannot preserve.
func stamp(info fs.FileInfo) string {
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano())
}
