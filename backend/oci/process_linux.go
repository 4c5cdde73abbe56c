package oci

import "github.com/glovebox-sh/glovebox/backend/internal/lifecycle"

// A process is the first of a sandbox. It is not our child, so how it ended is not known.
type process struct {
	lifecycle.Piped
	bundle  bundle
	cgroups cgroups
	gvisor  bool
	// countsProcesses is set if RLIMIT_NPROC counts this sandbox's alone.
	countsProcesses bool

	pid   int
	first *lifecycle.PidFD
	// release, if set, lets go of the image once the sandbox has ended.
	release func()
}

func (p *process) Cause() error {
	p.AwaitStderr()
	return p.Explain(lifecycle.Ending{MemoryKill: p.cgroups.memoryKilled(p.bundle.name), Killed: p.gvisor})
}

// end kills the sandbox and frees it. One that cannot be killed keeps its bundle, for a later sweep.
func (p *process) end() error {
	if p.release != nil {
		defer p.release()
	}
	if err := p.first.Kill(); err != nil {
		return err
	}
	return p.bundle.remove()
}
