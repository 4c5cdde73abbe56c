//go:build linux

package backend_test

import (
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/conformance"
)

func TestPoolConformance(t *testing.T) {
	conformance.Run(t, conformance.Config{New: func(t *testing.T, stateDir string) backend.Backend {
		pool := backend.NewPool(native.New(native.Options{StateDir: stateDir}), backend.PoolOptions{Size: 1})
		t.Cleanup(func() { pool.Close() })
		return pool
	}})
}
