package sandbox

import (
	"net"
	"sync"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// maxClosing bounds the sandboxes that are being freed after their calls have returned.
const maxClosing = 8

// A Config sets up a Launcher. plugin.Config explains the fields.
type Config struct {
	Policy              policy.Policy
	Backend, Unconfined backend.Backend
	Image               string
	Preload             []string
	HostZone            bool
	CA                  []byte
	Secrets             gate.Secrets
	Publish             map[uint16]uint16
	// Prepare makes the files and folders of glovebox's own that a confined sandbox mounts or hides.
	Prepare func() error
}

// A Launcher opens one session's sandboxes. It is safe for concurrent use, and must be closed.
type Launcher struct {
	config Config
	gate   *gate.Gate
	// servers is nil in a Launcher that is sealed.
	servers *servers
	*shared
}

// shared is what a Launcher has in common with those that Sealed derives from it.
type shared struct {
	closedGate *gate.Gate
	// worked is set once the backend has given a sandbox.
	worked atomic.Bool
	// interpreter is that of the last confined sandbox that was asked.
	interpreter atomic.Pointer[interpreter]
	// hostPython says whether the backend runs the host's interpreter. It is nil until that is known.
	hostPython atomic.Pointer[bool]
	// toldOfSpelling is set once a result has said that letter case is ignored, which stays so for the session.
	toldOfSpelling atomic.Bool

	closing      sync.WaitGroup
	closingSlots chan struct{}
}

// NewLauncher returns a Launcher. It starts nothing.
func NewLauncher(config Config) *Launcher {
	forPrograms := gate.Config{
		Network: Network(config.Policy), CAPEM: config.CA, Programs: true, Secrets: config.Secrets,
	}
	if config.Policy.NoProgramNetwork {
		forPrograms.WhyClosed = "programs have no network under --program-net=false; the rules serve http_request alone"
	}
	closed := gate.Config{
		Network: policy.Network{Public: policy.PublicNone}, Programs: true,
		WhyClosed: "this sandbox has no network, whatever the rules allow",
	}
	return &Launcher{
		config:  config,
		gate:    gate.New(forPrograms),
		servers: &servers{published: map[uint16]net.Listener{}},
		shared:  &shared{closedGate: gate.New(closed), closingSlots: make(chan struct{}, maxClosing)},
	}
}

// Sealed returns a Launcher whose sandboxes reach no host and keep UTC. Unless memory is zero it is their limit, if
// that is lower than the operator's. Closing l closes it too.
func (l *Launcher) Sealed(memory int64) *Launcher {
	config := l.config
	config.Policy.NoProgramNetwork, config.HostZone, config.Publish = true, false, nil
	if ceiling, _ := config.Policy.Limits(); memory > 0 {
		config.Policy.Memory = min(memory, ceiling)
	}
	return &Launcher{config: config, gate: l.closedGate, shared: l.shared}
}

// Close waits until every sandbox that was released is gone.
func (l *Launcher) Close() {
	l.closing.Wait()
	l.servers.close()
	l.gate.Close()
}

// Warm has a pooled backend start spares for view, and returns at once. The first call will report what is wrong.
func (l *Launcher) Warm(view workspace.View) {
	if pool, pooled := l.config.Backend.(backend.Pooled); pooled && view.Confined() {
		if view, spec, options, err := l.plan(view, view.MountsWereNeeded()); err == nil {
			options.Python = true
			pool.Warm(l.guestSpec(view, spec, options))
		}
	}
}
