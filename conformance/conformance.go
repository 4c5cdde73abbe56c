// Package conformance is the conformance suite for a [backend.Backend].
//
// The rules of the interface and the guarantees that the backend declares are proved with plain python3, started
// straight from a Spec. What needs glovebox's guest too, such as denials, the gate and the report of a limit,
// goes through package plugin. A guarantee that the backend does not declare must lead to a refusal or to partial
// enforcement. No case looks at a backend's name.
package conformance

import (
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
)

// A Config says what to test.
type Config struct {
	// New returns the backend. It is called once, with a folder that the
	// backend may keep its state in.
	New func(t *testing.T, stateDir string) backend.Backend
	// Image is given to the backend. It needs python3. The cases for git, pip,
	// numpy and matplotlib prove what they can if it lacks them.
	Image string
	// Dir is where workspaces are made; the default is the temporary folder.
	// When root runs the suite they belong to uid 1001.
	Dir string
	// Firewalled says that sandboxes have a network device, whose packets are dropped outside.
	// The suite cannot see that firewall, so the backend's own tests must prove it.
	Firewalled bool
	// SocketPairsOnly says that programs can make no Unix socket but a connected pair, which the suite then requires.
	SocketPairsOnly bool
}

// cases maps a sentence that says what holds to the test of it. Each file adds its own in an init function.
type cases map[string]func(*testCase)

var busyCases, waitingCases = cases{}, cases{}

// addCases adds cases to the suite. They run a few at a time.
func addCases(added cases) { busyCases.add(added) }

// addWaitingCases adds cases that spend most of their time asleep, and so can run beside all the others.
func addWaitingCases(added cases) { waitingCases.add(added) }

func (all cases) add(added cases) {
	for name, test := range added {
		if all[name] != nil {
			panic("conformance: two cases are named " + name)
		}
		all[name] = test
	}
}

// Run runs the suite. Its cases are concurrent subtests, and have ended when it returns.
func Run(t *testing.T, config Config) {
	s := &suite{Config: config, backend: config.New(t, tempDir(t, config.Dir))}
	s.learn(t)

	// Under t.Parallel, a case that only waits would keep a processor idle.
	var running sync.WaitGroup
	for name, test := range waitingCases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(s.newCase(t)) }) })
	}
	slots := make(chan struct{}, min(2*runtime.GOMAXPROCS(0), 8))
	for _, name := range slices.Sorted(maps.Keys(busyCases)) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(name, func(t *testing.T) { busyCases[name](s.newCase(t)) })
		})
	}
	running.Wait()
	// This one may need a quiet moment, so it runs alone.
	t.Run("the cpus limit slows a busy loop", func(t *testing.T) { testProcessorShare(s.newCase(t)) })
}

// A suite holds what every case needs to know about the backend.
type suite struct {
	Config
	backend backend.Backend
	backend.Guarantees
	// onHost says that programs run on the host's Python rather than an image's.
	onHost bool
	// has lists the optional programs and modules that the image has.
	has map[string]bool
	// enforcement is what a result reports under the default policy.
	enforcement string
}

// learn runs the first program, which also makes the backend fetch its image.
func (s *suite) learn(t *testing.T) {
	c := s.newCase(t)
	first := c.run(`
import importlib.util, shutil
print(*filter(importlib.util.find_spec, ("numpy", "matplotlib", "requests", "pip")), *filter(shutil.which, ["git"]))`)
	c.expect(first, first.exited(0) && first.Stderr.Text == "", "success, with nothing on stderr")
	s.enforcement = first.Sandbox.Enforcement
	s.has = map[string]bool{}
	for name := range strings.FieldsSeq(first.Stdout.Text) {
		s.has[name] = true
	}

	info, err := s.backend.Check(t.Context(), s.Image)
	if err != nil {
		t.Fatalf("Check fails although a program ran: %v", err)
	}
	s.Guarantees = info.Guarantees
	s.onHost = info.Python != ""
	t.Logf("%s (%s) declares %+v, and has %s", info.Name, info.Detail, info.Guarantees, first.Stdout.Text)
}
