//go:build unix

package native

import (
	"os/exec"
	"syscall"
)

// spawnGroup starts cmd so that its descendants can be killed with it.
func (p *process) spawnGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	p.kill = p.killGroup
	return p.spawn(cmd, cmd.Start)
}

// killGroup kills the descendants of a process that has no PID namespace to take them with it.
func (p *process) killGroup() {
	pid := p.cmd.Process.Pid
	if !killDescendants(pid) {
		// Only the guest knows of those that left the group. It kills them as it exits.
		p.CloseStdin()
		p.AwaitStderr()
	}
	_ = syscall.Kill(-pid, syscall.SIGKILL)
}
