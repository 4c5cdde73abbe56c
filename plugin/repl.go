package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/interpreters"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

const maxInterpreterName = 64

// Cell is the [Result.Value] of repl.
type Cell = result.Cell

var replTool = tool{
	name: "repl",
	describe: func(s describer) Tool {
		return s.programTool(
			"Run Python in an interpreter that keeps its variables and /tmp between calls, like a notebook:",
			"load data once, then ask it questions. A last expression's value is shown, and await works.",
			"A timeout keeps the variables; the result says if they are ever lost.",
			s.limitsOnce())
	},
	results: []any{result.Cell{}},
	handle:  handlerFor((*invocation).repl),
}

// ReplArgs are the arguments of repl.
type ReplArgs struct {
	Code     string        `json:"code" required:"true"`
	Name     string        `json:"name" help:"Which interpreter, of up to 4. Default: main."`
	Reset    bool          `json:"reset" help:"Start it afresh first."`
	Timeout  time.Duration `json:"timeout_ms"`
	Packages []string      `json:"packages" max:"1000" help:"Requirements to add; they stay."`
}

// Interpreter returns the name of the interpreter that the call is for.
func (a ReplArgs) Interpreter() string { return cmp.Or(a.Name, "main") }

// A cell is a call of repl, with its arguments checked.
type cell struct {
	request
	name  string
	reset bool
}

func (c *invocation) readCell(args ReplArgs) (cell, error) {
	source := c.readSource(args.Code)
	if strings.TrimSpace(args.Code) == "" && !args.Reset && len(args.Packages) == 0 && !c.faults.Explains("code") {
		c.faults.Add("code is blank or missing; give the source to run")
	}
	if args.Name != inert.LineOf(args.Name, maxInterpreterName) {
		c.faults.Add("name must be one line of at most %d characters", maxInterpreterName)
	}
	return cell{
		request: request{
			program: sandbox.NewProgram(protocol.Start{Source: source, Turn: protocol.Cell, Advise: true}),
			text:    source, lasting: true,
			packages: args.Packages, timeout: args.Timeout,
		},
		name: args.Interpreter(), reset: args.Reset,
	}, c.argumentError()
}

func (c *invocation) repl(ctx context.Context, args ReplArgs) (*Result, error) {
	given, err := c.readCell(args)
	if err != nil {
		return nil, err
	}
	c.record.SetSource(given.text)
	slot, err := c.session.interpreters.Acquire(ctx, c.owner(), given.name)
	if err != nil {
		return nil, err
	}
	defer slot.Release()

	if mode, _, err := c.session.mode(c.Scope); err == nil { // A call ahead of this one may have had another mode.
		c.session.interpreters.EndOutside(c.owner(), mode, c.Scope.workspace())
	}
	it := slot.Resume()
	if it != nil && it.Ended() == nil && !given.reset {
		given.packages = packages.Merge(it.Packages, given.packages)
		ready, err := c.prepareNext(ctx, it, given.request)
		if err != nil {
			return nil, err
		}
		answer, err := c.runCell(ctx, it, ready, given, result.Interpreter{Name: given.name})
		if !errors.Is(err, errNotRun) {
			return answer, err
		}
	}
	return c.startInterpreter(ctx, slot, it, given)
}

// startInterpreter runs a cell in a new interpreter. earlier is the slot's last one, if it has had any.
func (c *invocation) startInterpreter(
	ctx context.Context, slot *interpreters.Slot, earlier *interpreters.Interpreter, given cell,
) (*Result, error) {
	plan, err := c.plan(given.request)
	if err != nil {
		return nil, err
	}
	note := fmt.Sprintf("repl %s: this call started a new interpreter", given.name)
	var pending interpreters.Pending
	if earlier != nil {
		earlier.Stop(errors.New("it was reset"))
		note += fmt.Sprintf("; the earlier variables are gone, because %v", earlier.Ended())
		pending = interpreters.Pending{Denials: earlier.Pending.Denials, Notes: earlier.Pending.Notes}
		earlier.Pending.Denials, earlier.Pending.Notes = nil, nil
	}
	var ready prepared
	if err = slot.Reserve(); err == nil {
		ready, err = c.prepare(ctx, plan)
	}
	if err != nil && earlier != nil {
		return nil, fmt.Errorf("%w (the interpreter's variables are gone, because %s)", err, earlier.Ended().Error())
	} else if err != nil {
		return nil, err
	}

	s := c.session
	it := slot.Start(s.lifetime, interpreters.Config{
		Box: ready.box, Workspace: c.Scope.workspace(), Release: ready.release, Idle: c.idle,
	})
	context.AfterFunc(c.stopped, func() { it.End(context.Cause(c.stopped)) })
	it.Pending, ready.notes = pending, slices.Insert(ready.notes, 0, note)
	return c.runCell(ctx, it, ready, given, result.Interpreter{Name: given.name, Fresh: true})
}

// errNotRun means that an interpreter ended before it could run a cell.
var errNotRun = errors.New("the interpreter ended before the code could run")

func (c *invocation) runCell(
	ctx context.Context, it *interpreters.Interpreter, ready prepared, given cell, state result.Interpreter,
) (*Result, error) {
	var run *result.Run
	var failure error
	began := false
	err := it.Use(func(lifetime context.Context) (result.Ending, sandbox.Exit, error) {
		began = true
		pending := it.Pending
		capture := c.captureFor(it)
		defer capture.Close()
		program := &ready.program
		program.Stdout, program.Stderr, program.Lifetime = capture.Stdout, capture.Stderr, lifetime
		ready.notes, ready.release = slices.Concat(ready.notes, pending.Notes), func() {}
		end, exit, err := c.execute(ctx, ready)
		it.Pending.Output.Stdout, failure = nil, err
		if exit.Conflict != "" {
			it.End(fmt.Errorf("it had to restart for another version of %s", exit.Conflict))
		} else if err == nil {
			it.Pending, it.Packages = interpreters.Pending{}, given.packages
			end.Denials = slices.Concat(pending.Denials, end.Denials)
			end.Sandbox.Denied = len(end.Denials) > 0
			run = newRun(end, ready, capture)
		}
		return end, exit, err
	})
	if !began {
		ready.program.Tracker.Finish() // Running the cell would have finished it.
	}
	switch {
	case failure != nil:
		return nil, fmt.Errorf("%w; the interpreter's variables are gone", err)
	case run == nil:
		return nil, errNotRun
	}

	if state.Alive = it.Ended() == nil; !state.Alive {
		gone := fmt.Sprintf("repl %s: its variables are gone, because %v", state.Name, it.Ended())
		run.Notes = append(run.Notes, gone)
	} else if run.TimedOut || run.Aborted {
		run.Notes = append(run.Notes, fmt.Sprintf("repl %s: interrupted, and its variables are kept", state.Name))
	}
	c.record.End(audit.OutcomeOf(run.Ending))
	return runResult(&result.Cell{Run: *run, Repl: state}, run, ready.terms), nil
}

// HasInterpreter reports whether a caller with no [Scope] has used the interpreter, which may since have ended.
func (s *Session) HasInterpreter(name string) bool { return s.interpreters.Has("", name) }
