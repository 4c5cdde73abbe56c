//go:build linux && !amd64

package tracer

// On arm64 the kernel has decided a call's fate before a tracer hears of the signal.
const canRestart = false

func restartIfStopped(int) {}
