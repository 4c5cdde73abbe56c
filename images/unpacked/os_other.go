//go:build !linux

package unpacked

import "io/fs"

func flush(string) error { return errNotLinux }

func linkCount(fs.FileInfo) int64 { return 1 }

func stamp(info fs.FileInfo) string { return info.ModTime().String() }
