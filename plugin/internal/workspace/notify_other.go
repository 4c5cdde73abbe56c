//go:build !linux

package workspace

const fileReads, folderChanges = 0, 0

// A notifier can watch nothing on this system.
type notifier struct{}

func (*notifier) watch(string, uint32) bool    { return false }
func (*notifier) take(func(path, file string)) {}
func (*notifier) close()                       {}
