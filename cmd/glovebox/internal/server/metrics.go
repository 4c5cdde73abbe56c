package server

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"time"
)

// The text format is written here because importing Prometheus's client adds to
// the start of every glovebox command. A test has that client parse and lint it.

type family struct{ name, kind, help string }

var (
	callsTotal     = family{"glovebox_calls_total", "counter", "Calls that have ended, by their outcome in the audit log."}
	callSeconds    = family{"glovebox_call_duration_seconds", "histogram", "Time from a call's arrival to its end, queue included."}
	queueSeconds   = family{"glovebox_queue_wait_seconds", "histogram", "Time that programs waited for a place."}
	denialsTotal   = family{"glovebox_denials_total", "counter", "Calls, files and network targets that the policy denied."}
	responsesTotal = family{"glovebox_http_responses_total", "counter", "Responses to a tenant's requests."}
	auditErrors    = family{"glovebox_audit_errors_total", "counter", "Lines that the audit log did not take."}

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

func (m *meter) response(status int) {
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
			fmt.Fprintf(w, "%s{%s} %.0f\n", f.name, labels, s.sum)
			continue
		}
		for i, bound := range buckets {
			fmt.Fprintf(w, "%s_bucket{%s,le=\"%g\"} %d\n", f.name, labels, bound, s.within[i])
		}
		fmt.Fprintf(w, "%[1]s_bucket{%[2]s,le=\"+Inf\"} %[3]d\n%[1]s_sum{%[2]s} %[4]g\n%[1]s_count{%[2]s} %[3]d\n", f.name, labels, s.count, s.sum)
	}
}

// A tap counts calls from their audit lines, so that the two always agree,
// whichever route a call took and however long after its request it ended.
type tap struct {
	meter *meter
	log   io.Writer // may be nil
}

func (t tap) Write(line []byte) (int, error) {
	var record struct {
		Event, Tool string
		Network     []struct{ Allowed bool }
		Outcome     struct {
			Status, Code            string
			FileDenials, DurationMs int64
		}
	}
	m := t.meter
	if json.Unmarshal(line, &record) == nil && record.Event == "end" {
		o := record.Outcome
		if o.Code != "" {
			o.Status = o.Code
		}
		m.add(callsTotal, 1, "tool", record.Tool, "outcome", o.Status)
		m.observe(callSeconds, time.Duration(o.DurationMs)*time.Millisecond, "tool", record.Tool)
		m.add(denialsTotal, float64(o.FileDenials), "kind", "file")
		for _, decision := range record.Network {
			if !decision.Allowed {
				m.add(denialsTotal, 1, "kind", "network")
			}
		}
		if o.Code == "denied" {
			m.add(denialsTotal, 1, "kind", "call")
		}
	}
	if t.log == nil {
		return len(line), nil
	}
	n, err := t.log.Write(line)
	if err != nil {
		m.add(auditErrors, 1)
		slog.Error("the audit log cannot be written, so calls are refused", "error", err)
	}
	return n, err
}

// metrics shows a tenant its own series. Totals would tell of the others, so
// they too are only for a tenant with all_metrics.
func (s *Server) metrics(x *exchange) error {
	shown, all := []*tenant{x.tenant}, x.tenant.allMetrics.Load()
	if all {
		shown = s.team()
	}
	var text bytes.Buffer
	head := func(f family) { fmt.Fprintf(&text, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", f.name, f.help, f.kind) }
	for _, f := range []family{callsTotal, callSeconds, queueSeconds, denialsTotal, responsesTotal, auditErrors} {
		head(f)
		for _, t := range shown {
			t.meter.write(&text, f)
		}
	}
	gauge := func(name, help string, value func(*tenant) int) {
		head(family{name, "gauge", help})
		for _, t := range shown {
			fmt.Fprintf(&text, "%s{%s} %d\n", name, t.meter.tenant, value(t))
		}
	}
	gauge("glovebox_running", "Programs running, background jobs included.", func(t *tenant) int { n, _, _ := s.queue.load(&t.lane); return n })
	gauge("glovebox_max_running", "The tenant's cap on running programs.", func(t *tenant) int { _, _, n := s.queue.load(&t.lane); return n })
	gauge("glovebox_queue_length", "Programs waiting for a place.", func(t *tenant) int { _, n, _ := s.queue.load(&t.lane); return n })
	gauge("glovebox_pool_spares", "Spare sandboxes, ready or starting.", func(t *tenant) int { return t.pool.Spares() })
	gauge("glovebox_mcp_sessions", "Open MCP sessions.", func(t *tenant) int { return t.mcp.count() })
	if all {
		total := func(f family, value any) {
			head(f)
			fmt.Fprintln(&text, f.name, value)
		}
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		total(family{"glovebox_unauthorized_total", "counter", "Requests without a valid token."}, s.strangers.Load())
		total(family{"glovebox_reload_failed", "gauge", "1 if the last reload failed."}, map[bool]int{true: 1}[s.stale.Load()])
		total(family{"glovebox_memory_bytes", "gauge", "Memory that the server holds."}, memory.Sys-memory.HeapReleased)
	}
	x.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = x.Write(text.Bytes())
	return nil
}
