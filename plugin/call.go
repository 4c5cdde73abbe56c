package plugin

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"

	"github.com/glovebox-sh/glovebox/internal/origin"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Call is one use of a tool. Only Tool and Arguments may come from the model.
type Call struct {
	// Tool is the name of one of [Session.Tools].
	Tool string
	// Arguments is a JSON object.
	Arguments json.RawMessage

	// Approve asks a person whether this call may run in a wider mode, and returns nil for yes. It is called before the
	// call has any effect, and its error is wrapped in Call's. If it is nil, escalations are refused.
	Approve func(context.Context, Escalation) error
	// Progress, if set, is told of slow steps, such as an installation.
	Progress func(message string)
	// NoJobs refuses a background run, for a front end that could not read one.
	NoJobs bool

	Console *Console
	Scope   *Scope
}

// ErrAsking is what Approve returns when it has put the question, and the call will be sent again with the answer.
var ErrAsking = errors.New("a person is being asked")

// An Escalation is what a person is asked to approve.
type Escalation struct {
	Mode          policy.Mode
	Justification string
	// Source is Python's, or with IsCommand a command line.
	Source    string
	IsCommand bool
}

// A Console connects a python or exec call to a person's terminal.
type Console struct {
	// Source takes the place of the code argument, and may be in any encoding that Python reads.
	Source []byte
	// File is the path that Source was read from. If the sandbox can see that file, the program runs as that file.
	File string
	// Module takes the place of Source, as with python -m.
	Module string
	// Args takes the place of python's args or exec's argv, and need not be UTF-8.
	Args []string

	// Stdin, if set, takes the place of the stdin argument, and is read only as fast as the program reads.
	Stdin io.Reader
	// Stdout and Stderr, if set, are given the program's output untouched, as it comes, and the result has none.
	// With only Stdout, the result has the other stream. A failed write ends the program.
	Stdout, Stderr io.Writer
	// Terminal, if set, gives the program a terminal of its own, which Stdin feeds and Stdout shows.
	Terminal *Terminal
	// Signals carries the numbers of signals to pass on to the program.
	Signals <-chan int
	// NoTimeout lets the program run for ever.
	NoTimeout bool
}

type (
	// A Terminal has a Size, and a channel, Resized, that carries each new one.
	Terminal = guest.Terminal
	// A TerminalSize has Rows and Columns.
	TerminalSize = guest.Size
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
	// Write lists more folders that workspace-write opens.
	Write []string

	// Save, if set, writes a save_to file that the policy has allowed, in place of glovebox. operation is "create" or
	// "update".
	Save func(ctx context.Context, path string, mode policy.Mode) (operation string, err error)
	// Confine, if set, wraps a command in the application's own sandbox. It is used only where the backend cannot work,
	// and enforcement is then partial.
	Confine func(ctx context.Context, argv []string, mode policy.Mode) ([]string, error)
}

// An invocation is a Call on its way through a tool's handler.
type invocation struct {
	Call
	session *Session
	from    origin.Origin
	record  *audit.Record
	// runID names what the call runs, if it runs anything.
	runID string
	// stopped ends, with a stopReason, when whoever admitted the call's program calls stop. It outlasts the call.
	stopped context.Context
	stop    context.CancelCauseFunc
}

// Call runs one call. Its error is always an *Error. When ctx ends a foreground program is killed, and the result says
// that it was aborted.
func (s *Session) Call(ctx context.Context, call Call) (*Result, error) {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()

	s.follow(call.Scope)
	t := s.toolNamed(call.Tool)
	from := origin.From(ctx)
	record := s.audit.NewRecord(from, audit.Line{Tool: t.name})
	c := &invocation{Call: call, session: s, from: from, record: record, runID: newRunID()}
	c.stopped, c.stop = context.WithCancelCause(context.Background())
	ctx, release := c.untilStopped(ctx)
	defer release()
	result, err := t.handle(c, ctx)
	if err != nil {
		return nil, failed(ctx, record, err)
	}
	return result, nil
}

// owner says whose jobs the call may see.
func (c *invocation) owner() string {
	if c.Scope == nil {
		return ""
	}
	return c.Scope.Owner
}

// checked returns what is wrong with the arguments, once a handler has read all that it knows.
func checked(args *arguments.Object) error {
	args.RejectUnknown()
	if errors.Is(args.Err(), arguments.ErrTooMany) {
		return refusal.TooLarge.Wrap(args.Err())
	}
	return refusal.Invalid.Wrap(args.Err())
}

// newRunID returns an id that is short enough for a person to type.
func newRunID() string {
	id := make([]byte, 6)
	_, _ = rand.Read(id) // It never fails.
	return hex.EncodeToString(id)
}
