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
	"sync/atomic"
	"syscall"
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
		if s.currentToken != nil {
			r.Header.Set("Authorization", "Bearer "+tokenOf(s.currentToken(who)))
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
	s.reportPeak(b)
}

func (s *site) reportPeak(b *testing.B) {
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

// configureMany gives that many tenants a token of their own name each, and one for each generation.
func (s *site) configureMany(tenants int, generations ...int64) {
	var tables []string
	for i := range tenants {
		name := fmt.Sprint("t", i)
		tokens := []string{hashed(name)}
		for _, generation := range generations {
			tokens = append(tokens, hashed(fmt.Sprint(name, "-", generation)))
		}
		tables = append(tables,
			fmt.Sprintf("[tenants.%[1]s]\nworkspace = '%[1]s'\ntokens = [%s]", name, strings.Join(tokens, ", ")))
	}
	s.configure(tables...)
}

// BenchmarkFleet has 200 clients of 50 tenants on oci. One tenant has 151 of them, and each of the others one, which
// must never be refused. Every tenant gets a new token every few seconds, and loses one that its clients have left.
func BenchmarkFleet(b *testing.B) {
	const tenants = 50
	s := newSite(b)
	s.backend = "oci"
	var generation atomic.Int64
	s.currentToken = func(who string) string { return fmt.Sprint(who, "-", generation.Load()) }
	s.configureMany(tenants, 0)
	s.start("--pool", "2")

	began := time.Now()
	var flood, quiet tally
	var clients sync.WaitGroup
	for i := range 200 {
		if i < tenants-1 {
			clients.Go(func() { s.client(fmt.Sprint("t", i+1), i%2 == 0, 0, &quiet) })
		} else {
			clients.Go(func() { s.client("t0", false, 0, &flood) })
		}
	}
	// A call may wait 30 s in the queue, so a token stays for longer than that after its last use.
	const period, kept = 5 * time.Second, 7
	live := []int64{0}
	for ticks, until := time.Tick(period), time.Now().Add(*loadTime); (<-ticks).Before(until); {
		next := generation.Load() + 1
		live = append(live[max(len(live)-kept, 0):], next)
		s.configureMany(tenants, live...)
		s.reload("reloaded")
		generation.Store(next)
	}
	clients.Wait()
	s.reportPeak(b)
	flood.report(b, "flood-")
	quiet.report(b, "quiet-")
	b.ReportMetric(float64(len(flood.times)+len(quiet.times))/time.Since(began).Seconds(), "runs/s")
	if quiet.refused > 0 {
		b.Errorf("quiet tenants had %d calls refused", quiet.refused)
	}
}

// BenchmarkStart times the start of a server on oci with one tenant, and with 1,000.
func BenchmarkStart(b *testing.B) {
	s := newSite(b)
	s.backend = "oci"
	timeStart := func(tenants int) time.Duration {
		s.configureMany(tenants)
		began := time.Now()
		s.start()
		took := time.Since(began)
		s.must(s.cmd.Process.Signal(syscall.SIGTERM))
		<-s.exited
		return took
	}
	timeStart(1) // This one unpacks the image.
	one, many := timeStart(1), timeStart(1000)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(one.Milliseconds()), "one-ms")
	b.ReportMetric(float64(many.Milliseconds()), "thousand-ms")
	if many > 10*one {
		b.Errorf("1,000 tenants took %v, and one %v", many, one)
	}
}
