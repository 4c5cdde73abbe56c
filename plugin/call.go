package plugin

import (
	"context"
	"errors"
	"io"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Caller is a front end's side of one call. Nothing in it may come from a model. The zero value is a caller who can
// ask nobody, and has the session's own mode and workspace.
type Caller struct {
	// Approve asks a person whether this call may have more access, and returns nil for yes. It is called before the
	// call has any effect, and its error is wrapped in Call's. If it is nil, escalations are refused.
	Approve func(context.Context, Escalation) error
	// Progress, if set, is told of slow steps, such as an installation.
	Progress func(message string)
	// NoJobs refuses a background run, for a front end that could not read one.
	NoJobs bool
	// Admit, if set, is called before each program is started, and may wait or refuse. release is called when the
	// program has ended.
	Admit func(context.Context, Admission) (release func(), err error)

	Origin  Origin
	Console *Console
	Scope   *Scope
}

// An Origin is what the audit log says of where a call came from.
type Origin = audit.Origin

// ErrAsking is what Approve returns when it has put the question, and the call will be sent again with the answer.
var ErrAsking = errors.New("a person is being asked")

// An Escalation is what a person is asked to approve.
type Escalation struct {
	// Mode is the one in which the call would run. Unless Wider is set, it is the caller's own.
	Mode  policy.Mode
	Wider bool
	// Grants has a line for each path or host that would be added to the sandbox, with what that means.
	Grants        []string
	Justification string
	// Source is Python's, or with IsCommand a command line.
	Source    string
	IsCommand bool
}

// A Console connects a python or exec call to a person's terminal.
type Console struct {
	// Stdin, if set, takes the place of the stdin argument, and is read only as fast as the program reads.
	Stdin io.Reader
	// Stdout and Stderr, if set, are given the program's output untouched, as it comes, and the result has none.
	// Stderr needs Stdout, and without it the result has that stream. A failed write ends the program.
	Stdout, Stderr io.Writer
	// Terminal, if set, gives the program a terminal of its own, which Stdin feeds and Stdout shows.
	Terminal *Terminal
	// Started, if set, is called just before the program starts.
	Started func()
	// Signals carries the numbers of signals to pass on to the program.
	Signals <-chan int
	// Label, if set, names the run in the journal, in place of its first line.
	Label string
	// NoTimeout lets the program run for ever.
	NoTimeout bool
}

type (
	// A Terminal describes the one that a program gets.
	Terminal struct {
		Size TerminalSize
		// Resized carries each later size.
		Resized <-chan TerminalSize
	}
	// A TerminalSize has Rows and Columns.
	TerminalSize = protocol.Size
)

// A Scope is a host application's own session, whose workspace and mode replace the policy's for one call. The policy's
// ceiling still holds.
type Scope struct {
	// Owner keeps this session's jobs apart from those of others.
	Owner     string
	Workspace string
	// Folder is where relative paths start. The default is Workspace.
	Folder string
	Mode   policy.Mode
	// Read lists more files to show, by their real paths, and Write more folders that workspace-write opens.
	Read, Write []string

	// Save, if set, writes a save_to file that the policy has allowed, in place of glovebox. operation is "create" or
	// "update".
	Save func(ctx context.Context, path string, mode policy.Mode) (operation string, err error)
	// Confine, if set, wraps a command in the application's own sandbox. It is used only where the backend cannot work,
	// and enforcement is then partial.
	Confine func(ctx context.Context, argv []string, mode policy.Mode) ([]string, error)
}

// An invocation is a call on its way through a tool's handler.
type invocation struct {
	Caller
	Tool    string
	session *Session
	// faults has what is wrong with the arguments. A handler adds its own, and checks argumentError before it acts.
	faults *arguments.Faults
	record *audit.Record
	// runID names what the call runs, if it runs anything.
	runID string
	// stopped ends, with a stopReason, when whoever admitted the call's program calls stop. It outlasts the call.
	stopped context.Context
	stop    context.CancelCauseFunc
}

// Do runs a call whose arguments have been decoded. Its error is always an *Error. When ctx ends a foreground program
// is killed, and the result says that it was aborted.
func (s *Session) Do(ctx context.Context, from Caller, call Decoded) (*Result, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()

	s.endStaleInterpreters(from.Scope)
	t := s.toolNamed(call.Tool)
	record := s.audit.NewRecord(from.Origin, audit.Line{Tool: t.name})
	c := &invocation{Caller: from, Tool: t.name, session: s, faults: &call.faults, record: record, runID: newRunID()}
	c.stopped, c.stop = context.WithCancelCause(context.Background())
	ctx, release := c.untilStopped(ctx)
	defer release()
	result, err := t.handle.call(c, ctx, call.Args)
	if err != nil {
		refused := failed(ctx, record, err)
		refused.Err = s.listed.AdjustError(refused.Err)
		return nil, refused
	}
	return result, nil
}

// do is [Session.Do] for a tool whose result is a T. args points to the tool's arguments.
func do[T any](ctx context.Context, s *Session, from Caller, tool string, args any) (*Answer[T], error) {
	from.NoJobs = true // A job's result has another type.
	r, err := s.Do(ctx, from, Decoded{Tool: tool, Args: args})
	if err != nil {
		return nil, err
	}
	return &Answer[T]{Value: r.Value.(T), JSON: r.JSON, Text: r.Text, Markers: r.Markers, Figures: r.Figures}, nil
}

// owner says whose jobs and interpreters the call may see.
func (c *invocation) owner() string {
	if c.Scope == nil {
		return ""
	}
	return c.Scope.Owner
}

// argumentError returns what is wrong with the arguments.
func (c *invocation) argumentError() error {
	if errors.Is(c.faults.Err(), arguments.ErrTooMany) {
		return refusal.TooLarge.Wrap(c.faults.Err())
	}
	return refusal.Invalid.Wrap(c.faults.Err())
}

// newRunID returns an id that is short enough for a person to type.
func newRunID() string { return journal.NewID() }
