//go:build !linux

package containers

// Owner reports no owner: here the engine is in a virtual machine.
func (c Client) Owner() (uid, gid int, local bool) { return 0, 0, false }
