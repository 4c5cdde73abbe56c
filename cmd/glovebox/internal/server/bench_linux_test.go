package server_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

var loadTime = flag.Duration("load", time.Minute, "how long each benchmark's clients go on")

// A tally is what a group of clients got.
type tally struct {
	mu      sync.Mutex
	times   []time.Duration // of the right answers
	refused int
}

// client asks for numbers that only a real run in its own workspace can give,
// and fails the benchmark at anything but that number or a 429.
func (s *site) client(who string, overMCP bool, padding int, got *tally) {
	session := ""
	if overMCP {
		session = s.initialize(who)
	}
	for until := time.Now().Add(*loadTime); time.Now().Before(until) && !s.Failed(); {
		n := rand.IntN(1e9)
		arguments := object{"code": fmt.Sprintf("import os; print(os.path.basename(os.getcwd()), %d * 3) #%s", n,
			strings.Repeat("x", padding))}
		r := s.request(who, "POST", "/v1/tools/python", strings.NewReader(encode(arguments)))
		if overMCP {
			r = s.message(who, session, "tools/call", object{"name": "python", "arguments": arguments})
		}
		began := time.Now()
		a := s.do(r)
		right := a.code == 200 && strings.Contains(a.body, fmt.Sprintf(`"stdout":{"text":"%s %d\n"`, who, n*3)) &&
			strings.Contains(a.body, `"exitCode":0`)
		got.mu.Lock()
		switch {
		case right:
			got.times = append(got.times, time.Since(began))
		case a.code == 429 && a.header.Get("Retry-After") != "", overMCP && a.code == 200 &&
			strings.Contains(a.body, "the server is busy"):
			got.refused++
		default:
			s.Errorf("%s got %v", who, a)
		}
		got.mu.Unlock()
		if !right {
			time.Sleep(100 * time.Millisecond) // ten times sooner than Retry-After asks
		}
	}
}

func (got *tally) report(b *testing.B, prefix string) {
	if slices.Sort(got.times); len(got.times) == 0 {
		b.Fatalf("%sclients got no answer, and %d refusals", prefix, got.refused)
	}
	b.ReportMetric(float64(len(got.times)), prefix+"answers")
	b.ReportMetric(float64(got.refused), prefix+"refusals")
	b.ReportMetric(float64(got.times[len(got.times)/2].Milliseconds()), prefix+"p50-ms")
	b.ReportMetric(float64(got.times[len(got.times)*99/100].Milliseconds()), prefix+"p99-ms")
}

// load serves four tenants with the default settings while the clients run.
func load(b *testing.B, clients int, client func(s *site, i int, who string)) {
	s, names := newSite(b), []string{"alice", "bob", "carol", "dave"}
	s.configure(s.tenant(names[0]), s.tenant(names[1]), s.tenant(names[2]), s.tenant(names[3]))
	s.start("--pool", "2")
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() { client(s, i, names[i%len(names)]) })
	}
	all.Wait()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	s.must(err)
	kilobytes, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	peak := kilobytes * 1024 / 1e6
	b.ReportMetric(0, "ns/op")
	if b.ReportMetric(peak, "peak-MB"); peak >= 200 {
		b.Errorf("the server peaked at %.0f MB", peak)
	}
}

// BenchmarkTeam has 200 clients of 4 tenants, half of them on MCP.
func BenchmarkTeam(b *testing.B) {
	var got tally
	load(b, 200, func(s *site, i int, who string) { s.client(who, i >= 100, 0, &got) })
	got.report(b, "")
}

// BenchmarkFlood has 199 clients of one tenant, and one of another.
func BenchmarkFlood(b *testing.B) {
	var flood, quiet tally
	load(b, 200, func(s *site, i int, _ string) {
		if i == 0 {
			s.client("bob", false, 0, &quiet)
		} else {
			s.client("alice", false, 0, &flood)
		}
	})
	flood.report(b, "flood-")
	if quiet.report(b, "quiet-"); quiet.refused > 0 {
		b.Errorf("the flood had %d of another tenant's calls refused", quiet.refused)
	}
}

// BenchmarkLargeCalls has 16 clients, half of them on MCP, send sources of nearly 8 MiB.
func BenchmarkLargeCalls(b *testing.B) {
	var got tally
	load(b, 16, func(s *site, i int, who string) { s.client(who, i >= 8, 8<<20-100, &got) })
	got.report(b, "")
}
