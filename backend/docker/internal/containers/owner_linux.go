package containers

import "syscall"

// Owner returns the user and group of the engine's socket. local is false unless that is on this machine.
func (c Client) Owner() (uid, gid int, local bool) {
	socket := c.socket()
	if socket == nil {
		return 0, 0, false
	}
	stat := socket.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid), true
}
