package guest_test

import (
	"context"
	"os"
	"path/filepath"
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

// A rig runs the real guest, unconfined, in a folder of its own.
type rig struct {
	*testing.T
	dir     string
	backend backend.Backend
	options guest.Options
	// prelude is Python for the supervisor to run first.
	prelude string
}

func newRig(t *testing.T) *rig {
	testenv.Tool(t, "python3")
	return &rig{T: t, dir: t.TempDir(), backend: native.Unconfined(native.Options{StateDir: t.TempDir()})}
}

func (r *rig) write(name, text string) string {
	path := filepath.Join(r.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		r.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		r.Fatal(err)
	}
	return path
}

func (r *rig) open() *guest.Sandbox {
	r.Helper()
	spec := backend.Spec{UID: os.Getuid(), GID: os.Getgid()}
	spec.Argv, spec.Env = guest.Command(r.options)
	code := &spec.Argv[slices.Index(spec.Argv, "-c")+1]
	*code = r.prelude + *code
	sandbox, err := guest.Open(r.Context(), r.backend, spec, "")
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = sandbox.Close() })
	return sandbox
}

type outcome struct {
	guest.Exit
	stdout, stderr string
}

// A cue acts once, when the program has printed its text.
type cue struct {
	text string
	act  func()
}

// A screen keeps output, and follows cues in order.
type screen struct {
	strings.Builder
	cues []cue
}

func (s *screen) Write(p []byte) (int, error) {
	s.Builder.Write(p)
	for len(s.cues) > 0 && strings.Contains(s.String(), s.cues[0].text) {
		s.cues[0].act()
		s.cues = s.cues[1:]
	}
	return len(p), nil
}

func (r *rig) runUntil(ctx context.Context, request guest.Request, cues ...cue) outcome {
	r.Helper()
	stdout, stderr := &screen{cues: cues}, &screen{}
	request.Workdir, request.Stdout, request.Stderr = r.dir, stdout, stderr
	exit, err := r.open().Run(ctx, request)
	if err != nil {
		r.Fatal(err)
	}
	return outcome{exit, stdout.String(), stderr.String()}
}

func (r *rig) run(request guest.Request, cues ...cue) outcome {
	r.Helper()
	return r.runUntil(r.Context(), request, cues...)
}

// stopAt runs a program, and ends it when it has printed text.
func (r *rig) stopAt(text string, request guest.Request) outcome {
	r.Helper()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	got := r.runUntil(ctx, request, cue{text, cancel})
	r.expect(got, got.Stopped && got.Signal == 9)
	return got
}

func (r *rig) expect(got outcome, holds bool) {
	r.Helper()
	if !holds {
		r.Errorf("unexpected: %+v\nstdout: %.1000q\nstderr: %.1000q", got.Exit, got.stdout, got.stderr)
	}
}

func (r *rig) prints(request guest.Request, want string) {
	r.Helper()
	got := r.run(request)
	r.expect(got, got.Code == 0 && got.Signal == 0 && strings.TrimSpace(got.stdout) == want && got.stderr == "")
}

func python(source string) guest.Request { return guest.Request{Source: []byte(source)} }

// Windows's interpreter has no fork; this one is made to lack it too.
func TestSupervisorWithoutFork(t *testing.T) {
	r := newRig(t)
	r.prelude, r.options.Env = "import os; del os.fork\n", []string{"GIVEN=1"}
	got := r.run(python("print('界' * 99999); import absent"))
	r.expect(got, got.Code == 1 && got.Module == "absent" && got.stdout == strings.Repeat("界", 99999)+"\n" &&
		strings.Contains(got.stderr, "import absent"))
	r.stopAt("\n", python("import time; print(); time.sleep(300)"))
	r.prints(guest.Request{Shell: "echo $GIVEN $(wc -c)", Stdin: strings.NewReader(strings.Repeat("x", 1<<20))},
		"1 1048576")
	got = r.run(guest.Request{Argv: []string{"absent"}})
	r.expect(got, got.Code == 127 && got.NotFound == "absent")
}
