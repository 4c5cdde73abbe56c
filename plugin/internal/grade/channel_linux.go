package grade

import (
	"io"
	"net"
	"syscall"
)

// handOver sends one socket through another, if both are real ones.
func handOver(what, through io.ReadWriteCloser) (sent bool) {
	socket, isReal := what.(*net.UnixConn)
	carrier, isRealToo := through.(*net.UnixConn)
	if !isReal || !isRealToo {
		return false
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		_, _, err = carrier.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(fd)), nil)
	}) == nil && err == nil
}
