package soak

import (
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

var (
	calls     = flag.Int("calls", 96, "calls for each backend")
	roundSize = flag.Int("round", shortRound, "calls for each fault")
	seed      = flag.Uint64("seed", 1, "chooses the calls and the moments of the faults")
)

const (
	// shortRound calls of each round, on average, are of any kind. The rest of a longer round are quick ones.
	shortRound = 16
	clients    = 4
)

var faults = []string{
	"cancel", "kill sandboxes", "kill glovebox", "fill the state folder", "restart the engine", "none",
}

// clear matches the errors that a fault may cause. Each must name what broke.
var clear = map[string]*regexp.Regexp{
	"cancel":                regexp.MustCompile(`deadline exceeded`),
	"kill sandboxes":        regexp.MustCompile(`sandbox|container|SIGKILL`),
	"kill glovebox":         regexp.MustCompile(`^the connection`),
	"fill the state folder": regexp.MustCompile(`no space left|spill file is unavailable`),
	"restart the engine":    regexp.MustCompile(`engine|sandbox|SIGKILL`),
}

type soak struct {
	*rig
	random  *rand.Rand
	url     string
	server  server
	startUp time.Duration
	restart func()
	fill    func() (empty func())

	mu    sync.Mutex
	tally map[string]int
}

func TestSoak(t *testing.T) {
	testenv.Root(t) // to mount a disk that can be filled, and for limits that hold
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.URL.Path)
	}))
	defer web.Close()
	testenv.EachBackend(t, func(t *testing.T, flags []string) {
		flags = append(flags, "--memory", "128MiB", "--pids", "32", "--allow-net", web.Listener.Addr().String(),
			"--tools", "python,exec,repl,grade,undo,http_request,job_output,job_kill,job_list")
		s := &soak{rig: newRig(t, flags), random: rand.New(rand.NewPCG(*seed, 0)), url: web.URL,
			restart: func() {}, tally: map[string]int{}}
		s.must(os.WriteFile(s.workspace+"/.env", []byte("TOKEN=0123456789abcdef0123456789abcdef\n"), 0o644))
		if s.fill = s.ownDisk(); s.engine != "" {
			testenv.Extended(t) // Loading the image into an engine of its own is slow.
			s.restart = s.ownEngine()
		}
		s.run()
	})
}

func (s *soak) run() {
	s.server = s.serve("--pool", "0")
	for range 2 { // the first may unpack the image
		began := time.Now()
		if a := s.server.python(s.Context(), "pass"); a.Sandbox.Enforcement != "full" {
			testenv.Absent(s, "the soak needs full enforcement: %+v", a)
		}
		s.startUp = time.Since(began)
	}
	s.must(s.server.Close())

	// One server lives through every fault but its own death, so that its leaks add up.
	survivor := s.serve()
	s.server = survivor
	descriptors := s.idleDescriptors(1 << 20)
	began := time.Now()
	for first := 0; first < *calls; first += *roundSize {
		fault := faults[first / *roundSize % len(faults)]
		if s.server = survivor; fault == "kill glovebox" {
			s.server = s.serve()
		}
		last := min(first+*roundSize, *calls)
		s.round(fault, first, last)
		if tenth := *calls / 10; last/max(tenth, 1) > first/max(tenth, 1) {
			megabytes := testenv.Memory(survivor.process.Pid, "status", "VmRSS")
			s.Logf("%d calls in %v; the server has %.0f MB", last, time.Since(began).Round(time.Second), megabytes)
		}
	}
	s.server = survivor
	for _, outcome := range slices.Sorted(maps.Keys(s.tally)) {
		s.Logf("%5d %s", s.tally[outcome], outcome)
	}
	// Connections to the web server and the engine are kept for reuse.
	s.Logf("in %v; descriptors %d before and %d after",
		time.Since(began).Round(time.Second), descriptors, s.idleDescriptors(descriptors+2*clients))
	s.checkGoroutines()
	s.checkSavedFiles()

	// The next glovebox sweeps what a killed one could not remove.
	s.server = s.serve("--pool", "0")
	s.server.call(s.Context(), "python", object{"code": savedSource(0), "save_to": "saved/0.py"})
	s.await("left behind", s.leftovers)
}

// round makes calls from several clients, with one fault.
func (s *soak) round(fault string, from, to int) {
	next := make(chan func(), to-from)
	strike := from + s.random.IntN(to-from)
	delay := time.Duration(s.random.Float64() * float64(s.startUp))
	var all sync.WaitGroup
	if fault == "fill the state folder" {
		defer s.fill()()
	}
	struck := make(chan struct{})
	for n := from; n < to; n++ {
		choice := quickKinds
		if s.random.IntN(*roundSize) < shortRound {
			choice = kinds
		}
		kind, limit := choice[s.random.IntN(len(choice))], 3*time.Minute
		if fault == "cancel" { // from before the sandbox is asked for until after the answer
			limit = time.Duration(s.random.Float64() * s.random.Float64() * 4 * clients * float64(s.startUp))
		}
		next <- func() {
			if n == strike {
				close(struck)
			}
			ctx, cancel := context.WithTimeout(s.Context(), limit)
			defer cancel()
			a, right := kind(ctx, s.server, n, s.url)
			s.judge(fault, n, a, right)
		}
	}
	close(next)
	for range clients {
		all.Go(func() {
			for call := range next {
				call()
			}
		})
	}
	<-struck
	time.Sleep(delay)
	switch fault {
	case "kill sandboxes":
		for _, pid := range s.processes() {
			if s.random.IntN(3) > 0 {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	case "kill glovebox":
		s.must(s.server.process.Kill())
	case "restart the engine":
		s.restart()
	}
	all.Wait()
}

func (s *soak) judge(fault string, n int, a answer, right bool) {
	if a.Signal == "SIGKILL" && !right && strings.HasSuffix(a.text, "[killed by signal: SIGKILL]") {
		a.failure = "SIGKILL"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case right:
		s.tally["right answers"]++
	case clear[fault] != nil && clear[fault].MatchString(a.failure):
		s.tally["clear errors from: "+fault]++
	default:
		s.Errorf("call %d, with the fault %q: %.2000v", n, fault, a)
	}
}

// idleDescriptors waits until the server has only its spares, and at most limit descriptors.
func (s *soak) idleDescriptors(limit int) int {
	s.server.call(s.Context(), "repl", object{"code": "import os; os._exit(0)"})
	for range 3 { // use up any spare that was killed
		if a := s.server.python(s.Context(), "print(1)"); a.text != "1\n" {
			s.Fatalf("with no fault: %+v", a)
		}
		if a := s.server.call(s.Context(), "grade", object{"code": "pass"}); a.Verdict != "passed" {
			s.Fatalf("with no fault: %+v", a)
		}
	}
	var open []string
	s.await("the server is not idle, or leaks descriptors", func() []string {
		before := open
		time.Sleep(time.Second) // sandboxes are freed and started off the caller's path
		open, _ = filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.server.process.Pid))
		for i, path := range open {
			open[i], _ = os.Readlink(path)
		}
		if extra := s.unlessRunning(8, 2); extra != nil || len(open) > limit || !slices.Equal(before, open) {
			return append(open, extra...)
		}
		return nil
	})
	return len(open)
}

// checkGoroutines ends the server with SIGQUIT, which lists them.
func (s *soak) checkGoroutines() {
	s.must(s.server.process.Signal(syscall.SIGQUIT))
	_ = s.server.Wait()
	_ = s.server.Close()
	dump := s.server.stderr.String()
	if !strings.Contains(dump, "main.serveStdio") {
		s.Fatalf("no list of goroutines: %s", dump)
	}
	all := strings.Split(dump, "\n\ngoroutine ")
	s.Logf("%d goroutines at the end", len(all)-1)
	perCall := regexp.MustCompile(`glovebox/plugin(/internal/[a-z/]+)?\.`)
	for _, stack := range all {
		if perCall.MatchString(stack) {
			s.Errorf("a call left a goroutine: %s", stack)
		}
	}
	if len(all) > 60 {
		s.Errorf("too many goroutines:\n%s", dump)
	}
}

func (s *soak) checkSavedFiles() {
	paths, _ := filepath.Glob(s.workspace + "/saved/*.py")
	if len(paths) == 0 {
		s.Error("nothing was saved")
	}
	for _, path := range paths {
		text, _ := os.ReadFile(path)
		var n int
		if _, err := fmt.Sscanf(string(text), "print(%d)", &n); err != nil || string(text) != savedSource(n) {
			s.Errorf("%s is half written: %d bytes", path, len(text))
		}
	}
}
