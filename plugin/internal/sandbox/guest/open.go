package guest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	// helloTimeout is generous because importing ahead comes first.
	helloTimeout  = 2 * time.Minute
	maxHelloBytes = 16 << 20
)

var errNoAnswer = fmt.Errorf("the sandbox did not answer within %v", helloTimeout)

// ShutAdvice explains a Sandbox that is Shut.
const ShutAdvice = "programs are denied access to the workspace. Either its mode keeps its owner out (chmod u+rx " +
	"mends that), or SELinux keeps containers out: use --backend native, or label the workspace and glovebox's " +
	"state folder with chcon -R -t container_file_t"

// A Sandbox is a started guest that can run one program.
type Sandbox struct {
	backend.Process
	channel *channel
	// lasting carries the connections of a sandbox that takes turns.
	lasting *run
	links   []backend.Link
	names   resolver
	// stopsConnections says that the guest hears of each connect before it happens.
	stopsConnections bool

	// Version is the interpreter's, such as 3.13.5.
	Version string
	// Site changes when packages are added to the interpreter or taken from it.
	Site string
	// Proxy says whether programs have a way to the gate.
	Proxy bool
	// Aliased says that a hidden or read-only mount can be got round in another letter case.
	Aliased bool
	// Shut says that programs may not list the workspace. [ShutAdvice] has the causes and their fixes.
	Shut bool
	// PreloadError says why a module could not be imported ahead.
	PreloadError string
	// Watched says that writes are announced. If [Watch] asked for that in vain, Unwatched says why.
	Watched   bool
	Unwatched string
}

// Open starts a sandbox whose Spec came from Command, and confirms that it
// sees the host's files. workspace is the mount to be most sure of, if any.
func Open(ctx context.Context, b backend.Backend, spec backend.Spec, workspace string) (*Sandbox, error) {
	began := time.Now()
	for retried := false; ; {
		process, err := b.Start(ctx, spec)
		if err != nil {
			return nil, err
		}
		s := &Sandbox{Process: process, channel: newChannel(process), links: spec.Links}
		if err = s.greet(ctx, spec.Mounts, workspace); err == nil {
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

func (s *Sandbox) greet(ctx context.Context, mounts []backend.Mount, workspace string) error {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = s.Close() })
	defer stop()

	if !s.Info().Guarantees.Mounts {
		mounts = nil
	}
	check := newMountCheck(mounts, workspace)
	check.look = s.look
	answer, err := s.hello(question(check.paths()))
	switch {
	case ctx.Err() != nil:
		return errNoAnswer
	case errors.Is(err, errProtocol):
		return fmt.Errorf("python3 in the sandbox prints something as it starts; "+
			"use an image or interpreter whose start-up is silent (%w)", errProtocol)
	case err != nil:
		return fmt.Errorf("the sandbox ended before it was ready: %w", s.cause(err))
	}
	for key, value := range fields(answer) {
		switch key {
		case "version":
			s.Version = value
		case "site":
			s.Site += value + "\n"
		case "proxy":
			s.Proxy = true
		case "preload":
			s.PreloadError = inert.Line(value)
		case "watched":
			s.Watched, s.stopsConnections = true, true
		case "connections":
			s.stopsConnections = true
		case "unwatched":
			s.Unwatched = inert.Line(value)
		case "shut":
			s.Shut = true
		case "foreign":
			return fmt.Errorf("the engine added a mount at %s that glovebox did not ask for, so nothing was run; "+
				"take it out of Podman's mounts.conf or containers.conf, or use another --backend", inert.Line(value))
		}
	}
	s.Aliased, err = check.confirm(answer)
	switch {
	case !stop():
		return errNoAnswer
	case err != nil && s.Shut:
		return errors.New(ShutAdvice) // which is also why the mounts could not be checked
	}
	return err
}

// look asks the guest what it sees at some paths.
func (s *Sandbox) look(paths []string) ([]sighting, error) {
	answer, err := s.hello(question(paths))
	if err != nil {
		return nil, err
	}
	return sightings(answer, len(paths))
}

// hello sends the first frame and returns the fields of the answer, which may take several.
func (s *Sandbox) hello(question []byte) (answer []byte, err error) {
	// If this fails the guest is gone, and so will the read.
	_ = s.channel.send('H', 0, question)
	for more := true; more; {
		f, err := s.channel.receive()
		if err != nil {
			return nil, err
		}
		if f.kind != 'h' || len(answer) > maxHelloBytes {
			return nil, errProtocol
		}
		answer, more = append(append(answer, f.payload...), 0), f.stream != 0
	}
	return answer, nil
}

// cause prefers the backend's account of a failed read.
func (s *Sandbox) cause(readErr error) error {
	if err := s.Cause(); err != nil {
		return err
	}
	return readErr
}
