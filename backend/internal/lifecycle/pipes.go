package lifecycle

import (
	"cmp"
	"errors"
	"io"
	"os"
	"time"
)

// stderrTimeout bounds the wait for the stderr of a process that is on its way out.
const stderrTimeout = time.Second

// A Piped is a Sandbox on this machine, whose stdio are pipes. It adds Read and Write.
type Piped struct {
	Sandbox
	// Stdin, if set, is what the first process gets in place of the pipe that Write feeds.
	Stdin *os.File
	// UseSocket makes stdin a Unix socket, which Read drains too. The guest must be given [protocol.SocketEnv].
	UseSocket bool

	stdin, stdout *os.File
	stderrEnded   chan struct{}
}

// Connect makes the pipes and has start hand their far ends to the first
// process. Those are closed when start returns, and the near ones by Close.
func (p *Piped) Connect(start func(stdin, stdout, stderr *os.File) error) error {
	var near, far [3]*os.File
	defer func() { closeAll(far[:]...) }()
	p.OnClose(func() error {
		closeAll(near[:]...)
		return nil
	})
	var errs [3]error
	if p.UseSocket {
		near[0], far[0], errs[0] = socketPair()
		p.stdin, p.stdout = near[0], near[0]
	} else {
		far[0], near[0], errs[0] = os.Pipe()
		near[1], far[1], errs[1] = os.Pipe()
		p.stdin, p.stdout = near[0], near[1]
	}
	near[2], far[2], errs[2] = os.Pipe()
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	p.stderrEnded = make(chan struct{})
	go func() {
		defer close(p.stderrEnded)
		_, _ = io.Copy(&p.Stderr, near[2])
	}()
	return start(cmp.Or(p.Stdin, far[0]), cmp.Or(far[1], far[2]), far[2])
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// Socket returns the socket, if there is one.
func (p *Piped) Socket() *os.File {
	if p.UseSocket {
		return p.stdin
	}
	return nil
}

func (p *Piped) Read(b []byte) (int, error)  { return p.stdout.Read(b) }
func (p *Piped) Write(b []byte) (int, error) { return p.stdin.Write(b) }

// CloseStdin asks the first process to end.
func (p *Piped) CloseStdin() { _ = p.stdin.Close() }

// AwaitStderr gives a process that is on its way out the time to finish what it has to say.
func (p *Piped) AwaitStderr() {
	select {
	case <-p.stderrEnded:
	case <-time.After(stderrTimeout):
	}
}
