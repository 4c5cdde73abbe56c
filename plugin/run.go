package plugin

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxOutput stops a foreground program that would print for its whole timeout.
const maxOutput = 1 << 30

// Why glovebox ended a program, when its caller did not.
var (
	errTimeout    = errors.New("timed out")
	errOutputCap  = errors.New("too much output")
	errReaderGone = errors.New("the output's reader has gone")
)

// A run is one python call on its way.
type run struct {
	session *Session
	call    Call
	args    pythonArgs
	record  *record

	at           *place
	workdir      string
	requirements needs

	leave   func() // gives back what Admit granted
	sandbox *sandbox
	watch   *git.Watch
	request guest.Request
	saved   *saved
	timeout time.Duration
	notes   []string
	network networkDenials
}

func (r *run) foreground(ctx context.Context) (*Result, error) {
	console := r.call.Console
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if console == nil || !console.NoTimeout {
		r.timeout = r.session.config.Policy.TimeoutFor(r.args.timeout)
		defer time.AfterFunc(r.timeout, func() { stop(errTimeout) }).Stop()
	}

	stdout, stderr := r.newStreams()
	defer stdout.close()
	defer stderr.close()
	out, errs := io.Writer(stdout), io.Writer(stderr)
	if console != nil && console.Stdout != nil {
		out, errs = console.Stdout, console.Stderr
	}
	var total int64
	end, err := r.execute(ctx, metered{out, &total, stop}, metered{errs, &total, stop})
	if err != nil {
		return nil, err
	}
	result := foregroundResult{Kind: "foreground", ending: end, TimeoutMs: r.timeout.Milliseconds(), Saved: r.saved}
	result.Stdout, result.Stderr = takeBoth(stdout, stderr, true)
	return r.render(result), nil
}

// A metered writer ends the run at the output limit, or when it cannot write.
type metered struct {
	w     io.Writer
	total *int64
	stop  context.CancelCauseFunc
}

func (m metered) Write(p []byte) (int, error) {
	if *m.total >= maxOutput {
		return len(p), nil
	}
	if *m.total += int64(len(p)); *m.total >= maxOutput {
		m.stop(errOutputCap)
	}
	if _, err := m.w.Write(p); err != nil {
		m.stop(errReaderGone)
	}
	return len(p), nil
}

// execute runs the program to its end, and frees the sandbox.
func (r *run) execute(ctx context.Context, stdout, stderr io.Writer) (ending, error) {
	s := r.session
	figures := figureFiles{outputs: s.outputs, owner: r.at.owner}
	r.request.Stdout, r.request.Stderr, r.request.Figure = stdout, stderr, figures.write
	r.request.Proxy = func(ctx context.Context, conn *guest.Conn) {
		s.programGate.ServeProxy(ctx, conn, func(d gate.Decision) {
			r.record.observe(d)
			r.network.observe(d)
		})
	}
	if r.at.files.Mode == policy.WorkspaceWrite {
		r.watch = s.git.Watch(r.at.git)
		r.notes = append(r.notes, r.at.git.Notes...)
	}
	began := time.Now()
	exit, err := r.sandbox.Run(ctx, r.request)
	took := time.Since(began)

	swept := r.sweep()
	cause := context.Cause(ctx)
	r.release()
	pictures, notes := figures.finish()
	if err != nil {
		return ending{}, &Error{"unavailable", err}
	}
	r.notes = append(r.notes, notes...)
	end := r.explain(exit, cause, swept)
	end.DurationMs, end.Figures = took.Milliseconds(), pictures
	r.record.end(end.outcome())
	return end, nil
}

// sweep sets aside what the program put where git on the host would obey it.
func (r *run) sweep() (paths []string) {
	if r.watch == nil {
		return nil
	}
	for _, aside := range r.watch.Sweep() {
		paths = append(paths, aside.Path)
	}
	return paths
}

// release frees the sandbox. An engine takes many times longer over that than
// a short program runs, so the caller does not wait for it.
func (r *run) release() {
	if r.leave != nil {
		defer r.leave()
	}
	if r.sandbox == nil {
		return
	}
	s := r.session
	s.freeing <- struct{}{}
	s.active.Go(func() {
		_ = r.sandbox.Close()
		if r.watch != nil {
			r.sweep() // again, in case the guest's report of the end was a lie
			r.watch.End()
		}
		<-s.freeing
	})
}
