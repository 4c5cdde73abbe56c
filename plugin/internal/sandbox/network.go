package sandbox

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/ports"
	"github.com/glovebox-sh/glovebox/policy"
)

// A network is a sandbox's way to the gate.
type network struct {
	*Sandbox
	// run is set if the program may reach other runs.
	run *ports.Run
}

// connect gives a request its network.
func (s *Sandbox) connect(program Program, request *client.Program) {
	n := &network{Sandbox: s}
	request.Proxy = func(ctx context.Context, conn *client.Conn) {
		n.noteFailure(n.launcher.gate.ServeProxy(n.withRuns(ctx), conn, n.decisions.observe))
	}
	if !s.hasOwnLoopback() {
		return // Its localhost is the host's, if it has one, so it must not be offered to others as a run's.
	}
	request.Network = n
	if l := s.launcher; l.config.Runs != nil && s.View.Root != "" {
		if s.run == nil { // An interpreter keeps the id of its first turn.
			s.run = new(l.runIn(s.View, program.RunID))
		}
		l.publish(s.View.Root)
		if !l.config.Apart {
			n.run = s.run
		}
	}
}

// register lets others reach the servers of a program that has started, until unregister.
func (s *Sandbox) register() {
	if s.run != nil && s.registration.Load() == nil {
		s.registration.Store(new(s.launcher.config.Runs.Add(*s.run, server{s.Sandbox})))
	}
}

func (s *Sandbox) unregister() {
	if remove := s.registration.Swap(nil); remove != nil {
		(*remove)()
	}
}

func (s *Sandbox) hasOwnLoopback() bool {
	return s.View.Confined() && !s.wrapped && s.Proxy && s.Info().Guarantees.Loopback
}

func (n *network) Resolve(ctx context.Context, name string, lookUp bool) []uint16 {
	ports, err := n.launcher.gate.Resolve(ctx, name, lookUp, n.decisions.observe)
	n.noteFailure(err)
	return ports
}

func (n *network) Connect(ctx context.Context, conn *client.Conn, host, port string) {
	if to, err := policy.ParseEndpoint(host, port); err == nil {
		n.noteFailure(n.launcher.gate.ServeDirect(n.withRuns(ctx), conn, to, n.decisions.observe))
	}
}

func (n *network) Unroutable(host, port string) {
	if to, err := policy.ParseEndpoint(host, port); err == nil {
		n.launcher.gate.Unroutable(to, n.decisions.observe)
	}
}

func (n *network) LocalPorts(ctx context.Context) (ports []uint16, wanted bool) {
	if n.run != nil {
		ports = n.launcher.config.Runs.Ports(ctx, *n.run)
	}
	if n.launcher.closed() {
		return ports, len(ports) > 0
	}
	localhost, _ := policy.ParseEndpoint("127.0.0.1", "80")
	return append(ports, n.launcher.gate.OpenPorts(localhost)...), true
}

// closed reports whether the rules let programs reach nothing.
func (l *Launcher) closed() bool { return Network(l.config.Policy).ForPrograms().Closed() }

func (n *network) noteFailure(err error) {
	if failure, ok := errors.AsType[*gate.Error](err); ok && failure.Code != gate.Denied {
		n.dialFailure.Store(failure)
	}
}

// Network returns the rules that hold for programs.
func Network(p policy.Policy) policy.Network {
	if p.NoProgramNetwork {
		return policy.Network{Public: policy.PublicNone}
	}
	return p.Network
}
