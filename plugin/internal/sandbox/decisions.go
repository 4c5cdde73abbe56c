package sandbox

import (
	"sync"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

// A decisionRelay passes the gate's decisions to the run that is under way. In a sandbox that takes turns, a connection
// may be decided between two, and the next hears of it.
type decisionRelay struct {
	mu      sync.Mutex
	to      func(gate.Decision)
	backlog []gate.Decision
}

func (d *decisionRelay) observe(decision gate.Decision) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.to == nil {
		d.backlog = append(d.backlog, decision)
	} else {
		d.to(decision)
	}
}

// listen passes decisions to observe until stop is called.
func (d *decisionRelay) listen(observe func(gate.Decision)) (stop func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, decision := range d.backlog {
		observe(decision)
	}
	d.to, d.backlog = observe, nil
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.to = nil
	}
}
