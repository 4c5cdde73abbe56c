package native

import (
	"os"
	"os/exec"
	"sync"

	"github.com/glovebox-sh/glovebox/backend/internal/lifecycle"
)

// A process is a child of ours. It is reaped only after kill, so that its pid
// and process group cannot have passed to another.
type process struct {
	lifecycle.Piped
	cmd *exec.Cmd

	// kill, if set, ends the process and its descendants, where killing the process alone would not.
	kill func()
	// memoryKilled, if set, reports whether the memory limit killed anything.
	memoryKilled func() bool

	reaping sync.Once
}

// spawn gives cmd its pipes and has start start it.
func (p *process) spawn(cmd *exec.Cmd, start func() error) error {
	err := p.Connect(func(stdin, stdout, stderr *os.File) error {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, stderr
		return start()
	})
	if err != nil {
		return err
	}
	p.cmd = cmd
	p.OnClose(func() error {
		p.reap()
		return nil
	})
	return nil
}

func (p *process) reap() {
	p.reaping.Do(func() {
		if p.kill != nil {
			p.kill()
		}
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
}

func (p *process) Cause() error {
	p.AwaitStderr()
	p.reap()
	state := p.cmd.ProcessState
	killed := state.ExitCode() < 0
	return p.Explain(lifecycle.Ending{
		Status:     state.String(),
		Killed:     killed,
		MemoryKill: killed && p.memoryKilled != nil && p.memoryKilled(),
	})
}
