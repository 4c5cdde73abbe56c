//go:build !linux

package grade

import "io"

func handOver(_, _ io.ReadWriteCloser) (sent bool) { return false }
