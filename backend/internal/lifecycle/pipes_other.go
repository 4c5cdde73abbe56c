//go:build !linux

package lifecycle

import "os"

func enlarge(*os.File) {}
