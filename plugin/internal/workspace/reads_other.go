//go:build !linux

package workspace

// A readWatch takes every file for read, since this system does not tell what a virtual machine reads.
type readWatch struct{ paths []string }

func watchReads(paths []string) *readWatch { return &readWatch{paths} }

func (w *readWatch) take() []string { return w.paths }

func (w *readWatch) close() {}
