// Package ports leads localhost:PORT to the run that listens there, in this glovebox process or in another.
package ports

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

// A Run is a program that may listen or connect.
type Run struct {
	ID string
	// Workspace says which runs may meet.
	Workspace string
	Reach     Reach
}

// A Server reaches what a run listens for on its own localhost. It finds nothing once the run has ended.
type Server interface {
	Ports(ctx context.Context) []uint16
	// Dial returns nil if the run does not listen on port.
	Dial(ctx context.Context, port uint16) gate.Conn
}

// A Listener is a run with the ports that it had open when it was asked.
type Listener struct {
	Run
	Open   []uint16
	server Server
}

// A Registry knows one user's runs. It is safe for concurrent use.
type Registry struct {
	// Dir holds a socket for each run, by which other processes find it. If it is empty, there are no others.
	Dir string

	mu sync.Mutex
	// local holds this process's runs, by the names of their sockets.
	local map[string]Listener
}

// Add makes a run known until remove is called.
func (r *Registry) Add(run Run, server Server) (remove func()) {
	name := socketName(run.Workspace)
	r.mu.Lock()
	if r.local == nil {
		r.local = map[string]Listener{}
	}
	r.local[name] = Listener{Run: run, server: server}
	r.mu.Unlock()
	var socket io.Closer
	if r.Dir != "" {
		socket = listenForRun(r.Dir, name, run, server)
	}
	return func() {
		if socket != nil {
			_ = socket.Close()
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.local, name)
	}
}

// others asks the other runs of caller's workspace, all at once, where they listen.
func (r *Registry) others(ctx context.Context, caller Run) []Listener {
	names := socketsOf(r.Dir, caller.Workspace)
	var found []Listener
	r.mu.Lock()
	names = slices.DeleteFunc(names, func(name string) bool { return r.local[name].server != nil })
	for _, l := range r.local {
		if l.Workspace == caller.Workspace && l.ID != caller.ID {
			found = append(found, l)
		}
	}
	r.mu.Unlock()

	local := len(found)
	found = append(found, make([]Listener, len(names))...)
	var asking sync.WaitGroup
	for i := range found {
		asking.Go(func() {
			if i < local {
				found[i].Open = found[i].server.Ports(ctx)
			} else {
				found[i] = remote{r.Dir, names[i-local]}.describe(ctx)
			}
		})
	}
	asking.Wait()
	return found
}

// Ports returns the ports on which caller can reach another run.
func (r *Registry) Ports(ctx context.Context, caller Run) (ports []uint16) {
	for _, l := range r.others(ctx, caller) {
		if l.Reach.beyond(caller.Reach) == "" {
			ports = append(ports, l.Open...)
		}
	}
	return ports
}

// Find returns the run that caller reaches on port, or nil if none listens there. An error says why those that do
// listen cannot be reached.
func (r *Registry) Find(ctx context.Context, caller Run, port uint16) (found *Listener, err error) {
	for _, l := range r.others(ctx, caller) {
		if !slices.Contains(l.Open, port) {
			continue
		}
		if more := l.Reach.beyond(caller.Reach); more != "" {
			err = fmt.Errorf("run %s listens there, but it %s; give both the same mode and grants", l.ID, more)
		} else if found != nil {
			return nil, fmt.Errorf("runs %s and %s both listen there; end one, or give it another port",
				min(found.ID, l.ID), max(found.ID, l.ID))
		} else {
			found = &l
		}
	}
	if found != nil {
		return found, nil
	}
	return nil, err
}

// Dial connects to the run. It returns nil if that no longer listens on port.
func (l *Listener) Dial(ctx context.Context, port uint16) gate.Conn { return l.server.Dial(ctx, port) }
