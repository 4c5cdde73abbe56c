// Package client is the host's end of a guest. [Open] starts a sandbox and confirms that it is the one that was asked
// for. [Sandbox.Start] then gives a [Process], as in package os/exec.
package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/environ"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// helloTimeout is generous because importing ahead comes first.
const helloTimeout = 2 * time.Minute

var errNoAnswer = fmt.Errorf("the sandbox did not answer within %v", helloTimeout)

// InaccessibleAdvice explains a Sandbox whose workspace is Inaccessible.
const InaccessibleAdvice = "programs are denied access to the workspace. Either its mode keeps its owner out " +
	"(chmod u+rx mends that), or SELinux keeps containers out: use --backend native, or label the workspace and " +
	"glovebox's state folder with chcon -R -t container_file_t"

// Spec returns spec with the guest as its first process. env has NAME=value pairs for programs, which the guest never
// has in its own environment.
func Spec(spec backend.Spec, options protocol.Options, env []string) backend.Spec {
	spec.Argv, spec.Forkable = nil, options.Confined
	spec.Env = []string{options.Variable(), "LANG=C.UTF-8"}
	for _, entry := range environ.Merge(env) {
		spec.Env = append(spec.Env, protocol.ProgramPrefix+entry)
	}
	if spec.Limits.Pids > 0 {
		spec.Limits.Pids += protocol.Threads
	}
	return spec
}

// A Sandbox is a started guest that can run one program.
type Sandbox struct {
	backend.Process
	// Proxy says whether programs have a way to the gate.
	Proxy bool
	// Aliased says that a hidden or read-only mount can be got round in another letter case.
	Aliased bool
	// Inaccessible says that programs may not list the workspace. [InaccessibleAdvice] has the causes and their fixes.
	Inaccessible bool
	// Watched says that the guest makes the program's changes. If that was asked for in vain, Unwatched says why.
	Watched   bool
	Unwatched string
	// Racy says that it is Watched without Landlock, so that a program can race the guest.
	Racy bool
	// Interpreter is the sandbox's own, if it has been described. NoPython is its name, if it is missing.
	Interpreter protocol.Python
	NoPython    string

	link  *protocol.Peer
	links []backend.Link
	// ended is closed when the link has ended, and failure says why.
	ended   chan struct{}
	failure error
	// stopsConnections says that the guest hears of each connect before it happens.
	stopsConnections bool
	connections      connections
	running          atomic.Pointer[Process]
	// killing is held while a Kill is sent.
	killing sync.Mutex
}

// Open starts a sandbox for a [Spec], and confirms that it sees the host's files. With python, it waits for the
// interpreter that was started ahead.
func Open(ctx context.Context, b backend.Backend, spec backend.Spec, python bool) (*Sandbox, error) {
	began := time.Now()
	for retried := false; ; {
		process, err := b.Start(ctx, spec)
		if err != nil {
			return nil, err
		}
		s := &Sandbox{Process: process, link: protocol.NewHost(process, process.Socket()), links: spec.Links}
		s.ended, s.connections.sandbox = make(chan struct{}), s
		go func() {
			defer close(s.ended)
			s.failure = s.link.Serve(s.handle)
		}()
		if err = s.greet(ctx, spec, python); err == nil {
			return s, nil
		}
		_ = process.Close()
		// No program was sent, so another sandbox may be tried: after a spare from
		// before this call, of which there are few, and once if the workspace
		// changed under us. A pool never runs out of newer spares.
		spare, waited := process.(backend.Spare)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case waited && spare.Spare().Before(began):
		case errors.Is(err, ErrMounts) && !retried:
			retried = true
		default:
			return nil, err
		}
	}
}

func (s *Sandbox) handle(m protocol.Message) error {
	_, takesConn := m.Body.(protocol.Descriptor)
	if _, proxied := m.Body.(protocol.Proxied); m.Conn != nil && !takesConn && !proxied {
		return errors.Join(unexpected(m.Body), m.Conn.Close())
	}
	if s.connections.handle(m) {
		return nil
	}
	if p := s.running.Load(); p != nil {
		return p.handle(m)
	}
	if m.Conn != nil {
		_ = m.Conn.Close()
	}
	return unexpected(m.Body)
}

func (s *Sandbox) greet(ctx context.Context, spec backend.Spec, python bool) error {
	if !s.Info().Guarantees.Mounts {
		spec.Mounts = nil
	}
	check := newMountCheck(spec.Mounts, spec.Workspace)
	check.look = func(paths []protocol.Path) ([]protocol.File, error) {
		w, err := s.hello(ctx, protocol.Hello{Paths: paths})
		return w.Files, err
	}
	w, err := s.hello(ctx, protocol.Hello{Paths: check.paths(), Python: python})
	if err != nil {
		return err
	}
	if w.Foreign != "" {
		return fmt.Errorf("the engine added a mount at %s that glovebox did not ask for, so nothing was run; "+
			"take it out of Podman's mounts.conf or containers.conf, or use another --backend", inert.Line(w.Foreign))
	}
	s.Proxy, s.Inaccessible = w.Proxy, w.Inaccessible
	s.Racy, s.Watched, s.stopsConnections = w.Racy, w.Writes, w.Connections
	s.Unwatched, s.NoPython = inert.Line(w.Untrapped), inert.Line(w.NoPython)
	if s.Aliased, err = check.confirm(w.Files); err != nil && s.Inaccessible {
		return errors.New(InaccessibleAdvice) // which is also why the mounts could not be checked
	}
	return err
}

// Probe sets Interpreter, by starting one in place of any that is waiting. It must come before the first program.
func (s *Sandbox) Probe(ctx context.Context) error {
	_, err := s.hello(ctx, protocol.Hello{Probe: true})
	return err
}

func (s *Sandbox) hello(ctx context.Context, hello protocol.Hello) (protocol.Welcome, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, helloTimeout, errNoAnswer)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = s.Process.Close() })
	answer := s.link.Ask(ctx, protocol.Message{Body: hello})
	w, welcomed := answer.Body.(protocol.Welcome)
	switch {
	case !stop():
		return w, context.Cause(ctx)
	case answer.Body == nil:
		return w, fmt.Errorf("the sandbox ended before it was ready: %w", s.cause())
	case !welcomed || answer.Conn != nil || len(w.Files) != len(hello.Paths):
		return w, unexpected(answer.Body)
	case w.Error != "":
		return w, errors.New(inert.Line(w.Error))
	}
	if w.Python.Version != "" {
		s.Interpreter = protocol.Python{Version: inert.Line(w.Python.Version), Sites: slices.Clip(w.Python.Sites)}
	}
	return w, nil
}

// cause says why the link has ended, or is about to. It prefers the backend's account.
func (s *Sandbox) cause() error {
	select {
	case <-s.ended:
	case <-time.After(killGrace):
		return errors.New("it stopped reading")
	}
	if !errors.Is(s.failure, protocol.ErrCorrupt) {
		if err := s.Cause(); err != nil {
			return err
		}
	}
	return s.failure
}

// Close kills every process in the sandbox, ends its connections and frees it.
func (s *Sandbox) Close() error {
	defer s.connections.end(false)
	return s.Process.Close()
}
