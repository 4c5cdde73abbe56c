// Package lifecycle is the part of a [backend.Process] that every backend shares: what it
// says of itself, the end of its stderr, the wording of its Cause, and its teardown.
package lifecycle

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/delivery"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

// maxQuote is the most characters of stderr in an error, which is room for a traceback.
const maxQuote = 4096

// A Sandbox gives Info and Close to the Process that embeds it. Its zero value is ready to use.
//
// A backend calls OnClose as it acquires each thing, so that a start that fails
// half way is undone by the same code as a sandbox that has run.
type Sandbox struct {
	// Description is what Info returns.
	Description backend.Info
	// Stderr is where the backend sends the first process's stderr.
	Stderr tail.Buffer

	steps    []func() error
	closing  sync.Once
	closeErr error
}

// Info describes the sandbox as it was made.
func (s *Sandbox) Info() backend.Info { return s.Description }

// Socket returns nil, since descriptors cannot cross an engine.
func (s *Sandbox) Socket() *os.File { return nil }

// OnClose adds a step to Close. Steps run last first, as deferred calls do.
// All must be added before anything else can call Close.
func (s *Sandbox) OnClose(step func() error) { s.steps = append(s.steps, step) }

// Close runs every step once, also after one has failed, and returns all their
// errors. A second caller waits for the first, and gets the same answer.
func (s *Sandbox) Close() error {
	s.closing.Do(func() {
		for _, step := range slices.Backward(s.steps) {
			s.closeErr = errors.Join(s.closeErr, step())
		}
	})
	return s.closeErr
}

// Abandon closes a sandbox whose start failed with err, and returns err with whatever Close adds.
func (s *Sandbox) Abandon(err error) error {
	if closeErr := s.Close(); closeErr != nil {
		return fmt.Errorf("%w; then, while clearing up: %w", err, closeErr)
	}
	return err
}

// An Ending is what a backend found out about the end of a sandbox's first process.
type Ending struct {
	// Status is how it ended, such as "exit status 1", if that is known.
	Status string
	// MemoryKill is set if the memory limit has killed any process in the sandbox.
	MemoryKill bool
	// Killed is set if stderr does not show that the first process chose to end:
	// it is known to have died of a signal, or its runtime (gVisor) complains as it dies.
	Killed bool
}

// Explain returns the error for a Process's Cause.
func (s *Sandbox) Explain(end Ending) error {
	said := s.LastWords()
	// The kill may have been an earlier one of another process, so a first process that explained itself is believed.
	if end.MemoryKill && (said == "" || end.Killed) {
		return backend.ErrOutOfMemory
	}
	message := "the sandbox ended"
	if end.Status != "" {
		message += " (" + inert.Line(end.Status) + ")"
	}
	if said != "" {
		message += ": " + said
	}
	if advice := delivery.Advice(said); advice != "" {
		message += "; " + advice
	}
	return errors.New(message)
}

// LastWords returns the end of stderr as one inert line.
func (s *Sandbox) LastWords() string { return inert.LineOf(s.Stderr.String(), maxQuote) }
