package kubernetes

import (
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/backendtest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	backendtest.Run(t, backendtest.Config{
		Image: f.image, Dir: f.opts.Mount,
		New: func(*testing.T, string) backend.Backend { return f.cluster },
	})
}
