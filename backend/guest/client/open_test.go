package client

import (
	"context"
	"io"
	"os"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
)

// deadSpares hands out old spares and then new ones for ever, and all are dead.
type deadSpares struct {
	backend.Backend
	old, starts int
}

func (d *deadSpares) Start(context.Context, backend.Spec) (backend.Process, error) {
	switch d.starts++; {
	case d.starts <= d.old:
		return deadSpare{time.Now().Add(-time.Hour)}, nil
	case d.starts > 100:
		return nil, io.ErrNoProgress
	}
	return deadSpare{time.Now()}, nil
}

type deadSpare struct{ started time.Time }

func (d deadSpare) Spare() time.Time        { return d.started }
func (deadSpare) Read([]byte) (int, error)  { return 0, io.EOF }
func (deadSpare) Write([]byte) (int, error) { return 0, io.EOF }
func (deadSpare) Socket() *os.File          { return nil }
func (deadSpare) Info() backend.Info        { return backend.Info{} }
func (deadSpare) Cause() error              { return io.EOF }
func (deadSpare) Close() error              { return nil }

func TestOpenGivesUpOnNewSpares(t *testing.T) {
	pool := &deadSpares{old: 3}
	if _, err := Open(t.Context(), pool, backend.Spec{}, false); err == nil || pool.starts != 4 {
		t.Errorf("got %v after %d starts, want a failure after 4", err, pool.starts)
	}
}
