//go:build !linux

package docker

// swapless is false: the engine is in a virtual machine, whose swap is unknown.
func (*connection) swapless() bool { return false }
