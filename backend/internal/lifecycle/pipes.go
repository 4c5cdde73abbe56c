package lifecycle

import (
	"cmp"
	"io"
	"os"
	"time"
)

// stderrPatience bounds the wait for the stderr of a process that is on its way out.
const stderrPatience = time.Second

// A Piped is a Sandbox on this machine, whose stdio are pipes. It adds Read and Write.
type Piped struct {
	Sandbox
	// Stdin, if set, is what the first process gets in place of the pipe that Write feeds.
	Stdin *os.File

	stdin, stdout *os.File
	stderrEnded   chan struct{}
}

// Connect makes the pipes and has start hand their far ends to the first
// process. Those are closed when start returns, and the near ones by Close.
func (p *Piped) Connect(start func(stdin, stdout, stderr *os.File) error) error {
	var near, far [3]*os.File
	defer closeAll(&far)
	p.OnClose(func() error {
		closeAll(&near)
		return nil
	})
	for i := range near {
		var err error
		if near[i], far[i], err = os.Pipe(); err != nil {
			return err
		}
	}
	near[0], far[0] = far[0], near[0] // stdin flows the other way
	p.stdin, p.stdout, p.stderrEnded = near[0], near[1], make(chan struct{})
	enlarge(p.stdin)
	enlarge(p.stdout)
	go func() {
		defer close(p.stderrEnded)
		_, _ = io.Copy(&p.Stderr, near[2])
	}()
	return start(cmp.Or(p.Stdin, far[0]), far[1], far[2])
}

func closeAll(files *[3]*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

func (p *Piped) Read(b []byte) (int, error)  { return p.stdout.Read(b) }
func (p *Piped) Write(b []byte) (int, error) { return p.stdin.Write(b) }

// CloseStdin asks the first process to end.
func (p *Piped) CloseStdin() { _ = p.stdin.Close() }

// AwaitStderr gives a process that is on its way out the time to finish what it has to say.
func (p *Piped) AwaitStderr() {
	select {
	case <-p.stderrEnded:
	case <-time.After(stderrPatience):
	}
}
