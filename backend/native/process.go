package native

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

// A process is a child with pipes for its stdio. It is reaped only after kill,
// so that its pid and process group cannot have passed to another.
type process struct {
	cmd  *exec.Cmd
	info backend.Info

	// kill ends the process and its descendants.
	kill func()
	// outOfMemory, if set, reports whether the memory limit killed anything.
	outOfMemory func() bool
	// free, if set, runs once the process is gone.
	free func() error

	stdin, stdout, stderr *os.File
	tail                  tail.Buffer
	// quiet is closed when nothing has stderr open any more.
	quiet chan struct{}

	reaped, closed sync.Once
	closeErr       error
}

// spawn gives cmd its pipes and has start start it.
func spawn(cmd *exec.Cmd, start func() error) (*process, error) {
	var ours, theirs [3]*os.File
	defer func() { closeAll(theirs[:]...) }()
	for i := range ours {
		r, w, err := os.Pipe()
		if err != nil {
			closeAll(ours[:]...)
			return nil, err
		}
		if ours[i], theirs[i] = r, w; i == 0 {
			ours[i], theirs[i] = w, r
		}
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs[0], theirs[1], theirs[2]
	if err := start(); err != nil {
		closeAll(ours[:]...)
		return nil, err
	}
	p := &process{cmd: cmd, stdin: ours[0], stdout: ours[1], stderr: ours[2], quiet: make(chan struct{})}
	p.kill = func() { _ = cmd.Process.Kill() }
	go func() {
		defer close(p.quiet)
		_, _ = io.Copy(&p.tail, p.stderr)
	}()
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func (p *process) Read(b []byte) (int, error)  { return p.stdout.Read(b) }
func (p *process) Write(b []byte) (int, error) { return p.stdin.Write(b) }
func (p *process) Info() backend.Info          { return p.info }

// settle gives a process that is on its way out the time to finish.
func (p *process) settle() {
	select {
	case <-p.quiet:
	case <-time.After(500 * time.Millisecond):
	}
}

func (p *process) reap() {
	p.reaped.Do(func() {
		p.kill()
		_ = p.cmd.Wait()
	})
}

func (p *process) Cause() error {
	p.settle()
	p.reap()
	state := p.cmd.ProcessState
	if state.ExitCode() < 0 && p.outOfMemory != nil && p.outOfMemory() {
		return backend.ErrOutOfMemory
	}
	if said := p.tail.String(); said != "" {
		return fmt.Errorf("the sandbox ended (%v): %s", state, said)
	}
	return errors.New("the sandbox ended (" + state.String() + ")")
}

func (p *process) Close() error {
	p.closed.Do(func() {
		p.reap()
		closeAll(p.stdin, p.stdout, p.stderr)
		if p.free != nil {
			p.closeErr = p.free()
		}
	})
	return p.closeErr
}
