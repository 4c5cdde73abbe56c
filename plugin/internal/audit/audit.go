// Package audit writes each call's two lines of the audit log, which docs/audit.md specifies.
//
// Of a caller's text a line holds only host names and the path of a moved file, with secrets masked.
package audit

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// The two kinds of decision are bounded apart, so that refusals, which cost a program nothing, cannot crowd out the
// places that it really reached.
const (
	maxRefused = 100
	maxAllowed = 10000
)

// A Log is where one session's lines go.
type Log struct {
	// Writer and Observe may each be nil.
	Writer  io.Writer
	Observe func(Line)
	Tenant  string
	// Mask hides the secrets in a text.
	Mask func(string) string
}

// An Origin is what the lines of a team server's request say of it.
type Origin struct {
	// ID is the request's, Client is an IP address, and Token is the name of the token that was shown.
	ID, Client, Token string
}

// A Record gathers what the log says of one call. It is safe for concurrent use.
type Record struct {
	began time.Time

	mu               sync.Mutex
	log              Log
	line             Line
	changes          *result.ChangeCounts
	seen             map[Decision]bool
	allowed, refused int
}

// NewRecord begins the record of a call from what is known of it at once. Nothing is written yet.
func (l Log) NewRecord(from Origin, known Line) *Record {
	known.Tenant = l.Tenant
	known.ID, known.Client, known.Token = cmp.Or(from.ID, rand.Text()), from.Client, from.Token
	return &Record{began: time.Now(), log: l, line: known, seen: map[Decision]bool{}}
}

// Update changes what later lines say.
func (r *Record) Update(change func(*Line)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.line)
}

// Discard leaves this call out of the log.
func (r *Record) Discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log.Writer, r.log.Observe = nil, nil
}

// SetSource records the hash of what is to run.
func (r *Record) SetSource(source []byte) {
	sum := sha256.Sum256(source)
	r.Update(func(line *Line) { line.Source = hex.EncodeToString(sum[:]) })
}

// SetPath records the path of a file that is moved.
func (r *Record) SetPath(path string) {
	// A client may have escaped a whole URL, whose query could hold a token.
	path, _, _ = strings.Cut(r.log.Mask(path), "?")
	r.Update(func(line *Line) { line.Path = fmt.Sprintf("%.300s", path) })
}

// SetChanges records the run as which the host saved or removed a file, and what that changed.
func (r *Record) SetChanges(runID string, counts *result.ChangeCounts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.line.RunID, r.changes = runID, counts
}

// AddDecision records one of the gate's decisions, unless it has been made before.
func (r *Record) AddDecision(made gate.Decision) {
	decision := Decision{r.log.Mask(made.Target), made.Allowed, r.log.Mask(made.Reason)}
	r.mu.Lock()
	defer r.mu.Unlock()
	count, limit := &r.refused, maxRefused
	if decision.Allowed {
		count, limit = &r.allowed, maxAllowed
	}
	switch {
	case r.seen[decision]:
	case *count == limit:
		r.line.NetworkOmitted++
	default:
		*count++
		r.seen[decision] = true
		r.line.Network = append(r.line.Network, decision)
	}
}

// Start writes the first line, unless it has been written. It must succeed before a call has any effect.
func (r *Record) Start() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.line.Event != "" {
		return nil
	}
	if err := r.write("start"); err != nil {
		r.log.Writer = nil
		return refusal.Unavailable.Errorf("the audit log cannot be written, so the call was refused: %w", err)
	}
	return nil
}

// End writes the last line, and the first too if the call stopped before that.
func (r *Record) End(outcome Outcome) {
	_ = r.Start() // The call is over, so there is nothing left to refuse.
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome.DurationMs = time.Since(r.began).Milliseconds()
	outcome.Changes = cmp.Or(outcome.Changes, r.changes)
	r.line.Outcome = &outcome
	if err := r.write("end"); err != nil {
		slog.Error("the end of a call is missing from the audit log", "id", r.line.ID, "error", err)
	}
}

// Fail ends the record of a call that got no result.
func (r *Record) Fail(code refusal.Code) { r.End(Outcome{Status: "error", Code: string(code)}) }

func (r *Record) write(event string) error {
	r.line.Event = event
	if r.log.Observe != nil {
		r.log.Observe(r.line)
	}
	if r.log.Writer == nil {
		return nil
	}
	return r.line.Append(r.log.Writer)
}
