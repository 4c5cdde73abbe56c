package native

import (
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/interiortest"
	"github.com/glovebox-sh/glovebox/conformance"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestNewestPythonForked(t *testing.T) {
	python := testenv.Need(t, "NEWEST_PYTHON")
	withNamespaces(t)
	conformance.Run(t, conformance.Config{New: func(_ *testing.T, stateDir string) backend.Backend {
		return interiortest.Forking(New(Options{Python: python, StateDir: stateDir}))
	}})
}

// From 3.14, multiprocessing wants a Unix socket by default, which the weaker boundary may refuse.
func TestNewestPythonBarred(t *testing.T) {
	python := testenv.Need(t, "NEWEST_PYTHON")
	if barred(t) {
		conform(t, python)
	}
}
