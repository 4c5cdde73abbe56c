package guest_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/backendtest"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
)

func TestOldestPython(t *testing.T) {
	python := testenv.Need(t, "OLDEST_PYTHON")
	backendtest.Run(t, backendtest.Config{New: func(_ *testing.T, stateDir string) backend.Backend {
		return native.New(native.Options{Python: python, StateDir: stateDir})
	}})
}

type cancelOnWrite func()

func (cancel cancelOnWrite) Write(p []byte) (int, error) { cancel(); return len(p), nil }

// Windows's interpreter has no fork; this one is made to lack it too.
func TestSupervisorWithoutFork(t *testing.T) {
	testenv.Tool(t, "python3")
	spec := backend.Spec{UID: os.Getuid(), GID: os.Getgid()}
	spec.Argv, spec.Env = guest.Command(false, nil)
	spec.Argv[slices.Index(spec.Argv, "-c")+1] = "import os; del os.fork\n" + spec.Argv[slices.Index(spec.Argv, "-c")+1]
	run := func(ctx context.Context, request guest.Request) guest.Exit {
		sandbox, err := guest.Open(t.Context(), native.Unconfined(native.Options{StateDir: t.TempDir()}), spec, "")
		if err != nil {
			t.Fatal(err)
		}
		defer sandbox.Close()
		request.Workdir = "/"
		exit, err := sandbox.Run(ctx, request)
		if err != nil {
			t.Fatal(err)
		}
		return exit
	}

	var stdout, stderr strings.Builder
	exit := run(t.Context(), guest.Request{Source: []byte("print('界' * 99999); import absent"), Stdout: &stdout, Stderr: &stderr})
	if exit.Code != 1 || exit.Module != "absent" || stdout.String() != strings.Repeat("界", 99999)+"\n" || !strings.Contains(stderr.String(), "import absent") {
		t.Errorf("%+v, with %d bytes and %q", exit, stdout.Len(), stderr.String())
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if exit := run(ctx, guest.Request{Source: []byte("import time; print(); time.sleep(300)"), Stdout: cancelOnWrite(cancel), Stderr: &stderr}); !exit.Stopped {
		t.Errorf("%+v", exit)
	}
}
