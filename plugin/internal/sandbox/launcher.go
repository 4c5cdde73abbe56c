package sandbox

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/hint"
	"github.com/glovebox-sh/glovebox/plugin/internal/ports"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// closingPerCore bounds the sandboxes that are being freed after their calls have returned.
const closingPerCore = 4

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
	// SecretNames are those of the Secrets.
	SecretNames []string
	// Env has more variables for confined programs. The policy's override them.
	Env []string
	// CargoConfig is that of [protocol.Options].
	CargoConfig string
	// Home returns the folder that is HOME in a sandbox for view, or "" for an empty one.
	Home func(ctx context.Context, view workspace.View) (string, error)
	// Runs knows the runs that may listen. With Apart set, they do not reach each other.
	Runs  *ports.Registry
	Apart bool
	// Listed adjusts the advice in results.
	Listed hint.Listed
	// Prepare makes the files and folders of glovebox's own that a confined sandbox mounts or hides.
	Prepare func() error
}

// A Launcher opens one session's sandboxes. It is safe for concurrent use, and must be closed.
type Launcher struct {
	config Config
	gate   *gate.Gate
	*shared
}

// shared is what a Launcher has in common with those that Sealed and Allowing derive from it.
type shared struct {
	closedGate *gate.Gate
	// worked is set once the backend has given a sandbox.
	worked atomic.Bool
	// interpreter is that of the last confined sandbox that was asked.
	interpreter atomic.Pointer[interpreter]
	// warnedOfCase is set once a result has said that letter case is ignored, which stays so for the session.
	warnedOfCase atomic.Bool

	// ctx ends with Close. published holds the workspaces whose ports have been published.
	ctx       context.Context
	cancel    context.CancelFunc
	published sync.Map

	closing      sync.WaitGroup
	closingSlots chan struct{}
	// gone is closed once the last sandbox to be released, and all before it, have been freed.
	gone atomic.Pointer[chan struct{}]
}

// NewLauncher returns a Launcher. It starts nothing.
func NewLauncher(config Config) *Launcher {
	closed := gate.Config{
		Network: policy.Network{Public: policy.PublicNone}, Programs: true,
		WhyClosed: "this sandbox has no network, whatever the rules allow",
	}
	common := &shared{closedGate: gate.New(closed)}
	common.closingSlots = make(chan struct{}, closingPerCore*max(runtime.NumCPU(), 2))
	common.ctx, common.cancel = context.WithCancel(context.Background())
	return &Launcher{config: config, gate: newGate(config), shared: common}
}

func newGate(config Config) *gate.Gate {
	forPrograms := gate.Config{
		Network: Network(config.Policy), CAPEM: config.CA, Programs: true, Secrets: config.Secrets,
		Listed: config.Listed,
	}
	if config.Policy.NoProgramNetwork {
		forPrograms.WhyClosed = "programs have no network under --program-net=false; the rules serve http_request alone"
	}
	return gate.New(forPrograms)
}

// Allowing returns a Launcher whose programs may also reach what rules name. It need not be closed, since its idle
// connections expire.
func (l *Launcher) Allowing(rules []policy.Rule) *Launcher {
	config := l.config
	config.Policy.Network.Allow = slices.Concat(config.Policy.Network.Allow, rules)
	return &Launcher{config: config, gate: newGate(config), shared: l.shared}
}

// Sealed returns a Launcher whose sandboxes reach no host and keep UTC. Unless memory is zero it is their limit, if
// that is lower than the operator's. Closing l closes it too.
func (l *Launcher) Sealed(memory int64) *Launcher {
	config := l.config
	config.Policy.NoProgramNetwork, config.HostZone, config.Publish = true, false, nil
	config.Env, config.CargoConfig, config.Home, config.Runs = nil, "", nil, nil
	if ceiling, _ := config.Policy.Limits(); memory > 0 {
		config.Policy.Memory = min(memory, ceiling)
	}
	return &Launcher{config: config, gate: l.closedGate, shared: l.shared}
}

// Close waits until every sandbox that was released is gone.
func (l *Launcher) Close() {
	l.closing.Wait()
	l.cancel()
	l.gate.Close()
}

// Warm has a pooled backend start spares for view, and returns at once. The first call will report what is wrong.
func (l *Launcher) Warm(view workspace.View) {
	if pool, pooled := l.config.Backend.(backend.Pooled); pooled && view.Confined() {
		if view, spec, options, err := l.plan(l.ctx, view, view.MountsWereNeeded()); err == nil {
			options.Python = true
			pool.Warm(l.guestSpec(view, spec, options))
		}
	}
}
