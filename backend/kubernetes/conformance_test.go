package kubernetes

import (
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/conformance"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	newFixture(t).conform(t)
}

func TestConformanceUnderANetworkPolicy(t *testing.T) {
	testenv.Extended(t)
	f := newFixture(t)
	f.enforce()
	f.conform(t)
}

func (f fixture) conform(t *testing.T) {
	conformance.Run(t, conformance.Config{
		Image: f.image, Dir: f.opts.Mount, Firewalled: f.opts.NetworkPolicy,
		New: func(*testing.T, string) backend.Backend { return f.cluster },
	})
}
