package server

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// The text format is written here because importing Prometheus's client adds 0.6 ms or more to
// the start of every glovebox command. A test has that client parse and lint it.

// A family is one metric. Its name is shown after "glovebox_".
type family struct{ name, kind, help string }

func (f family) writeHead(w io.Writer) {
	fmt.Fprintf(w, "# HELP glovebox_%[1]s %[2]s\n# TYPE glovebox_%[1]s %[3]s\n", f.name, f.help, f.kind)
}

func (f family) writeSample(w io.Writer, suffix, labels string, value float64) {
	if labels != "" {
		labels = "{" + labels + "}"
	}
	fmt.Fprintf(w, "glovebox_%s%s%s %s\n", f.name, suffix, labels, strconv.FormatFloat(value, 'f', -1, 64))
}

var (
	callsTotal     = family{"calls_total", "counter", "Calls that have ended, by their outcome in the audit log."}
	callSeconds    = family{"call_duration_seconds", "histogram", "Time from a call's arrival to its end."}
	queueSeconds   = family{"queue_wait_seconds", "histogram", "Time that programs waited for a place."}
	denialsTotal   = family{"denials_total", "counter", "Calls, files and network targets that the policy denied."}
	responsesTotal = family{"http_responses_total", "counter", "Responses to a tenant's requests."}
	auditErrors    = family{"audit_errors_total", "counter", "Lines that the audit log did not take."}

	buckets = [...]float64{.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 600}
)

// A meter holds one tenant's counters and histograms.
type meter struct {
	tenant string // its label

	mu     sync.Mutex
	series map[family]map[string]*series // by labels
}

type series struct {
	sum    float64
	count  int
	within [len(buckets)]int
}

func newMeter(tenant string) *meter {
	m := &meter{tenant: fmt.Sprintf("tenant=%q", tenant), series: map[family]map[string]*series{}}
	// A series that starts at zero shows its first increase.
	for _, kind := range []string{"call", "file", "network"} {
		m.add(denialsTotal, 0, "kind", kind)
	}
	m.add(auditErrors, 0)
	return m
}

// add takes labels as names and values in turn. No value is a caller's text.
func (m *meter) add(f family, value float64, labels ...string) {
	key := m.tenant
	for pair := range slices.Chunk(labels, 2) {
		key += fmt.Sprintf(",%s=%q", pair[0], pair[1])
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.series[f] == nil {
		m.series[f] = map[string]*series{}
	}
	if m.series[f][key] == nil {
		m.series[f][key] = &series{}
	}
	s := m.series[f][key]
	s.sum, s.count = s.sum+value, s.count+1
	for i, bound := range buckets {
		if value <= bound {
			s.within[i]++
		}
	}
}

func (m *meter) observe(f family, took time.Duration, labels ...string) {
	m.add(f, took.Seconds(), labels...)
}

func (m *meter) countResponse(status int) {
	if status != 0 { // or the client left first
		m.add(responsesTotal, 1, "code", strconv.Itoa(status))
	}
}

func (m *meter) write(w io.Writer, f family) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, labels := range slices.Sorted(maps.Keys(m.series[f])) {
		s := m.series[f][labels]
		if f.kind == "counter" {
			f.writeSample(w, "", labels, s.sum)
			continue
		}
		for i, bound := range buckets {
			f.writeSample(w, "_bucket", fmt.Sprintf(`%s,le="%g"`, labels, bound), float64(s.within[i]))
		}
		f.writeSample(w, "_bucket", labels+`,le="+Inf"`, float64(s.count))
		f.writeSample(w, "_sum", labels, s.sum)
		f.writeSample(w, "_count", labels, float64(s.count))
	}
}

// countCall counts calls from their audit entries, so that the two always agree,
// whichever route a call took and however long after its request it ended.
func (m *meter) countCall(event plugin.Event) {
	outcome := event.Outcome
	if outcome == nil {
		return
	}
	m.add(callsTotal, 1, "tool", event.Tool, "outcome", cmp.Or(outcome.Code, outcome.Status))
	m.observe(callSeconds, time.Duration(outcome.DurationMs)*time.Millisecond, "tool", event.Tool)
	m.add(denialsTotal, float64(outcome.FileDenials), "kind", "file")
	for _, decision := range event.Network {
		if !decision.Allowed {
			m.add(denialsTotal, 1, "kind", "network")
		}
	}
	if outcome.Code == "denied" {
		m.add(denialsTotal, 1, "kind", "call")
	}
}

// A countedLog counts the lines that the audit log does not take.
type countedLog struct {
	log   io.Writer
	meter *meter
}

func (c countedLog) Write(line []byte) (int, error) {
	n, err := c.log.Write(line)
	if err != nil {
		c.meter.add(auditErrors, 1)
		slog.Error("the audit log cannot be written, so calls are refused", "error", err)
	}
	return n, err
}

// metrics shows a tenant its own series. Totals would tell of the others, so
// they too are only for a tenant with all_metrics.
func (s *Server) metrics(x *exchange) error {
	shown := []*tenant{x.caller.tenant}
	if x.caller.allMetrics {
		shown = slices.Collect(maps.Values(s.team.Load().tenants))
		slices.SortFunc(shown, func(a, b *tenant) int { return cmp.Compare(a.name, b.name) })
	}
	var text bytes.Buffer
	for _, f := range []family{callsTotal, callSeconds, queueSeconds, denialsTotal, responsesTotal, auditErrors} {
		f.writeHead(&text)
		for _, t := range shown {
			t.meter.write(&text, f)
		}
	}
	gauge := func(name, help string, value func(*tenant) int) {
		f := family{name, "gauge", help}
		f.writeHead(&text)
		for _, t := range shown {
			f.writeSample(&text, "", t.meter.tenant, float64(value(t)))
		}
	}
	loadOf := func(t *tenant) load { return s.queue.load(&t.lane) }
	gauge("running", "Programs running, background jobs included.", func(t *tenant) int { return loadOf(t).running })
	gauge("max_running", "The tenant's cap on running programs.", func(t *tenant) int { return loadOf(t).limit })
	gauge("queue_length", "Programs waiting for a place.", func(t *tenant) int { return loadOf(t).queued })
	gauge("pool_spares", "Spare sandboxes, ready or starting.", func(t *tenant) int { return t.pool.Spares() })
	gauge("mcp_sessions", "Open MCP sessions.", func(t *tenant) int { return t.mcp.count() })
	if x.caller.allMetrics {
		s.writeTotals(&text)
	}
	x.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = x.Write(text.Bytes())
	return nil
}

func (s *Server) writeTotals(w io.Writer) {
	total := func(f family, value float64) {
		f.writeHead(w)
		f.writeSample(w, "", "", value)
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	reloadFailed := 0.0
	if s.reloadFailed.Load() {
		reloadFailed = 1
	}
	total(family{"unauthorized_total", "counter", "Requests without a valid token."}, float64(s.refusals.Load()))
	total(family{"reload_failed", "gauge", "1 if the last reload failed."}, reloadFailed)
	total(family{"memory_bytes", "gauge", "Memory that the server holds."}, float64(memory.Sys-memory.HeapReleased))
}
