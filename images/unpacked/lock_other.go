//go:build !linux

package unpacked

import (
	"errors"
	"io/fs"
	"os"
)

var errNotLinux = errors.New("unpacked images need Linux; use --backend docker")

func flock(*os.File, lockKind) error { return errNotLinux }

func flush(*os.File) error { return errNotLinux }

func linkCount(fs.FileInfo) int64 { return 1 }

func stamp(info fs.FileInfo) string { return info.ModTime().String() }
