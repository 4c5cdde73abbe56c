package client_test

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/conformance"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestOldestPython(t *testing.T) {
	python := testenv.Need(t, "OLDEST_PYTHON")
	conformance.Run(t, conformance.Config{New: func(_ *testing.T, stateDir string) backend.Backend {
		return native.New(native.Options{Python: python, StateDir: stateDir})
	}})
}

// A rig runs the real guest, unconfined, in a folder of its own.
type rig struct {
	*testing.T
	dir     string
	backend backend.Backend
	options protocol.Options
	// before, if it is set, is Python that the guest's process runs first.
	before string
	env    []string
	// process is the one that is running.
	process atomic.Pointer[client.Process]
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

func (r *rig) open() *client.Sandbox {
	r.Helper()
	options := r.options
	options.Python, options.Workspace = true, r.dir
	spec := client.Spec(backend.Spec{UID: os.Getuid(), GID: os.Getgid()}, options, r.env)
	if r.before != "" {
		const becomeGuest = "\nos.execv('/proc/self/fd/3', ['guest'])"
		spec.Argv = []string{"python3", "-c", "import ctypes, os, struct\n" + r.before + becomeGuest}
	}
	sandbox, err := client.Open(r.Context(), r.backend, spec, true)
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = sandbox.Close() })
	return sandbox
}

type outcome struct {
	client.Exit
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

func (r *rig) runUntil(ctx context.Context, request client.Program, cues ...cue) outcome {
	r.Helper()
	stdout, stderr := &screen{cues: cues}, &screen{}
	request.Workdir, request.Stdout, request.Stderr = r.dir, stdout, stderr
	process, err := r.open().Start(ctx, request)
	r.must(err)
	r.process.Store(process)
	exit, err := process.Wait()
	if err != nil {
		r.Fatal(err)
	}
	return outcome{exit, stdout.String(), stderr.String()}
}

func (r *rig) run(request client.Program, cues ...cue) outcome {
	r.Helper()
	return r.runUntil(r.Context(), request, cues...)
}

// stopAt runs a program, and ends it when it has printed text.
func (r *rig) stopAt(text string, request client.Program) outcome {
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

func (r *rig) prints(request client.Program, want string) {
	r.Helper()
	got := r.run(request)
	r.expect(got, got.Code == 0 && got.Signal == 0 && strings.TrimSpace(got.stdout) == want && got.stderr == "")
}

// running returns the process whose output a cue has seen.
func (r *rig) running() *client.Process {
	testenv.Await(r, "the program has started", func() bool { return r.process.Load() != nil })
	return r.process.Load()
}

func python(source string) client.Program {
	return program(protocol.Start{Source: []byte(source)}, nil)
}
func shell(script string) client.Program  { return program(protocol.Start{Shell: script}, nil) }
func argv(words ...string) client.Program { return program(protocol.Start{Argv: words}, nil) }

func program(start protocol.Start, stdin io.Reader) client.Program {
	return client.Program{Start: start, Stdin: stdin}
}
