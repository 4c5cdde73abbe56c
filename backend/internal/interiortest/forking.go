package interiortest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// Forking returns a Backend whose every sandbox is a fork, with no falling back to an ordinary one. Only a guest can be
// a template, so a guest starts any other command, whose stdout the Process then reads.
func Forking(b backend.Backend) backend.Backend {
	return forking{b.(backend.Forker)}
}

type forking struct{ backend.Forker }

func (f forking) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	if len(spec.Argv) > 0 {
		return start(ctx, f, withGuest(spec, protocol.Options{}), protocol.Start{Argv: spec.Argv})
	}
	template, err := f.Template(ctx, spec)
	if err != nil {
		return nil, err
	}
	process, err := template.Fork(ctx)
	return process, errors.Join(err, template.Close())
}

func withGuest(spec backend.Spec, options protocol.Options) backend.Spec {
	options.Confined = true
	return client.Spec(spec, options, spec.Env)
}

// A program is one that a guest runs, in the guise of a sandbox's first process.
type program struct {
	backend.Process
	stdin, stdout *os.File
	// cause is set before stdout ends.
	cause atomic.Pointer[error]
}

func (p *program) Read(b []byte) (int, error)  { return p.stdout.Read(b) }
func (p *program) Write(b []byte) (int, error) { return p.stdin.Write(b) }
func (p *program) Cause() error                { return *cmp.Or(p.cause.Load(), new(error)) }

func start(ctx context.Context, b backend.Backend, spec backend.Spec, what protocol.Start) (backend.Process, error) {
	sandbox, err := client.Open(ctx, b, spec, !what.IsCommand())
	if err != nil {
		return nil, err
	}
	input, stdin, err1 := os.Pipe()
	stdout, output, err2 := os.Pipe()
	p := &program{Process: sandbox, stdin: stdin, stdout: stdout}
	what.Workdir = "/"
	go func() {
		defer stdin.Close()
		defer input.Close()
		defer output.Close()
		var stderr strings.Builder
		// Wrapped, the input is not spliced from its descriptor, which may outlast the run.
		exit, err := sandbox.Run(context.WithoutCancel(ctx),
			client.Program{Start: what, Stdin: io.MultiReader(input), Stdout: output, Stderr: &stderr})
		if err = cmp.Or(err, errors.New(stderr.String())); exit.OutOfMemory {
			err = backend.ErrOutOfMemory
		}
		p.cause.Store(&err)
	}()
	return p, errors.Join(err1, err2)
}
