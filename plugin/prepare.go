package plugin

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/environment"
	"github.com/glovebox-sh/glovebox/plugin/internal/jobs"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

// A prepared call has its sandbox and its packages. Its program lacks only somewhere to print.
type prepared struct {
	box *sandbox.Sandbox
	// program has the sandbox's paths.
	program sandbox.Program
	needs   environment.Needs
	terms   result.Terms
	saved   *result.Saved
	notes   []string
	// net has the hosts that were granted to this call.
	net []string
	// release frees the sandbox, and gives back what Admit granted.
	release func()
}

// prepare does everything but run the program.
func (c *invocation) prepare(ctx context.Context, p plan) (prepared, error) {
	box, release, err := c.openSandbox(ctx, p)
	if err != nil {
		return prepared{}, err
	}
	ready, err := c.prepareIn(ctx, box, p)
	if err != nil {
		release()
		return prepared{}, err
	}
	ready.release = release
	return ready, nil
}

// prepareIn gets an open sandbox ready for one program. Saving comes last, so that a call that cannot run changes no
// file.
func (c *invocation) prepareIn(ctx context.Context, box *sandbox.Sandbox, p plan) (prepared, error) {
	runID, info := c.runID, box.Info()
	c.record.Update(func(line *audit.Line) { line.RunID, line.Backend, line.Image = runID, info.Name, info.ImageID })
	if err := c.record.Start(); err != nil {
		return prepared{}, err
	}

	listeners := environment.Listeners{Progress: c.progress(), Observe: c.record.AddDecision}
	env, err := c.session.environments.Provide(ctx, box, p.needs, listeners)
	if err != nil {
		return prepared{}, err
	}
	if err := ctx.Err(); err != nil {
		return prepared{}, err
	}
	header := c.header(runID, jobs.Label(p.text))
	if c.Console != nil {
		header.Label = cmp.Or(c.Console.Label, header.Label)
	}
	header.Job, header.Stepped = p.background, p.background || c.Console != nil
	tracker := c.session.changes.Begin(box.View, header)
	saved, err := c.save(ctx, box.View, tracker, p.request)
	if err != nil {
		tracker.Finish()
		return prepared{}, err
	}

	program, terms := p.program, c.terms(p, box)
	program.Timeout, program.MaxOutput, program.Tracker = terms.Timeout, maxOutput, tracker
	program.Environment, program.File = env.Environment, fileInSandbox(box, p.file)
	if !p.isCommand {
		box.WillUse(env.Environment)
	}
	return prepared{
		box: box, program: program, needs: p.needs, terms: terms, saved: saved,
		net:   p.allow.Net,
		notes: slices.Concat(p.notes, env.Notes, c.noteOnce(box.View.UnseenRepository())),
	}, nil
}

// openSandbox waits for admission, and then gets a sandbox for the disk as it is by then.
func (c *invocation) openSandbox(ctx context.Context, p plan) (box *sandbox.Sandbox, release func(), err error) {
	s := c.session
	leave, err := c.admit(ctx, p.lasting)
	if err != nil {
		return nil, nil, err
	}
	if p.stale() {
		approved := p.grants
		if p, err = c.plan(p.request); err == nil && !slices.Equal(p.grants, approved) {
			err = refusal.Denied.Errorf("a path in allow has changed since the call was made; send it again")
		}
	}
	if err == nil {
		var wrap sandbox.Wrapper
		if c.Scope != nil && p.view.Root != "" {
			wrap = c.Scope.Confine
		}
		var expected *protocol.Environment
		if !p.isCommand { // A command gains nothing from preloading, and must not wait for it.
			expected = new(s.environments.Expect(p.view, p.needs))
		}
		box, err = p.launcher.Open(ctx, p.view, wrap, expected)
	}
	if err != nil {
		leave()
		return nil, nil, err
	}
	return box, func() {
		box.Release()
		s.environments.Release(box)
		leave()
	}, nil
}

func (c *invocation) terms(p plan, box *sandbox.Sandbox) result.Terms {
	terms := result.Terms{
		Tool: c.Tool, Mode: box.View.Mode, Memory: box.Limits().Memory, Pids: box.Limits().Pids,
		Disk: c.session.config.Policy.Disk, CanEscalate: c.canEscalate(box.View.Mode),
	}
	if !p.background && (c.Console == nil || !c.Console.NoTimeout) {
		terms.Timeout = c.session.config.Policy.TimeoutFor(p.timeout)
	}
	return terms
}

// fileInSandbox returns the sandbox's name for a file of the host, or "" if the sandbox cannot see it.
func fileInSandbox(box *sandbox.Sandbox, file string) string {
	if file == "" {
		return ""
	}
	real, err := box.View.Resolve(file)
	if err != nil {
		return ""
	}
	// Python keeps the name that it was given, even if that is a link's.
	if filepath.IsLocal(file) {
		return filepath.ToSlash(file)
	}
	if filepath.IsAbs(file) && box.View.CheckRead(file).Allowed {
		return box.GuestPath(file)
	}
	return box.GuestPath(real)
}

// progress returns a function that any goroutine may call.
func (c *invocation) progress() func(string) {
	var mu sync.Mutex
	return func(message string) {
		mu.Lock()
		defer mu.Unlock()
		if c.Progress != nil {
			c.Progress(inert.Line(message))
		}
	}
}

// noteOnce returns a note unless this caller has had it. Each command at a console is a session of its own, so there
// the state folder remembers.
func (c *invocation) noteOnce(note string) []string {
	if _, given := c.session.notesGiven.LoadOrStore([2]string{c.owner(), note}, true); given || note == "" {
		return nil
	}
	if c.Console != nil {
		sum := sha256.Sum256([]byte(note))
		marker := filepath.Join(c.session.workspace.StateDir, "said-"+hex.EncodeToString(sum[:8]))
		if errors.Is(os.Mkdir(marker, 0o700), fs.ErrExist) {
			return nil
		}
	}
	return []string{note}
}
