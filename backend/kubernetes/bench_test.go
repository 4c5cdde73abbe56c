package kubernetes

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
)

// call times a one-line program from asking for a sandbox to its result, and then the Close.
func (f fixture) call(b backend.Backend, spec backend.Spec) (call, closing time.Duration) {
	start := time.Now()
	got, sandbox := f.run(b, spec, "print(6 * 7)")
	call = time.Since(start)
	if err := sandbox.Close(); err != nil || got != "42" {
		f.Errorf("got %q, %v", got, err)
	}
	return call, time.Since(start) - call
}

// announcer tells when a sandbox has started.
type announcer struct {
	backend.Backend
	started chan struct{}
}

func (a announcer) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	defer func() { a.started <- struct{}{} }()
	return a.Backend.Start(ctx, spec)
}

func BenchmarkWarmAgainstCold(b *testing.B) {
	f := newFixture(b)
	spec := f.bare("", backend.Mount{Path: f.folder(), Access: backend.ReadWrite})
	spares := announcer{f, make(chan struct{}, 2)}
	pool := backend.NewPool(spares, backend.PoolOptions{Size: 1})
	defer pool.Close()
	pool.Warm(spec)

	times := map[string][]time.Duration{}
	for b.Loop() {
		<-spares.started
		cold, closing := f.call(f, spec)
		warm, _ := f.call(pool, spec)
		for name, d := range map[string]time.Duration{"cold": cold, "warm": warm, "close": closing} {
			times[name] = append(times[name], d)
		}
	}
	median := map[string]float64{}
	for name, all := range times {
		slices.Sort(all)
		median[name] = all[len(all)/2].Seconds() * 1000
		b.ReportMetric(median[name], name+"-ms")
		b.ReportMetric(all[(len(all)-1)*95/100].Seconds()*1000, name+"-p95-ms")
	}
	b.ReportMetric(median["warm"]/median["cold"], "warm/cold")
	b.ReportMetric(0, "ns/op")
}

type counter struct {
	http.RoundTripper
	requests *atomic.Int64
}

func (c counter) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.RoundTripper.RoundTrip(r)
}

// BenchmarkBurst makes eight calls at once, with no pool.
func BenchmarkBurst(b *testing.B) {
	f := newFixture(b)
	spec := f.bare("", backend.Mount{Path: f.folder(), Access: backend.ReadWrite})
	var requests atomic.Int64
	count := func(next http.RoundTripper) http.RoundTripper { return counter{next, &requests} }
	f.api = must(newClient(f.opts))
	f.api.config.Wrap(count) // for attach
	f.api.rest.Client.Transport = count(f.api.rest.Client.Transport)

	const callers = 8
	for b.Loop() {
		var wg sync.WaitGroup
		for range callers {
			wg.Go(func() { f.call(f, spec) })
		}
		wg.Wait()
	}
	runs := float64(callers * b.N)
	b.ReportMetric(runs/b.Elapsed().Seconds(), "runs/s")
	b.ReportMetric(float64(requests.Load())/runs, "requests/run")
	b.ReportMetric(0, "ns/op")
}
