package plugin

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	auditVersion = 1
	maxDecisions = 100
)

// A record is one call's two lines in the audit log, which docs/audit.md
// specifies. Of the caller's text it holds only host names and the path of a
// moved file, with secrets masked.
type record struct {
	Version  int         `json:"v"`
	Time     time.Time   `json:"time"`
	Event    string      `json:"event"`
	ID       string      `json:"id"`
	Tenant   string      `json:"tenant,omitempty"`
	Tool     string      `json:"tool"`
	Source   string      `json:"sourceSha256,omitempty"`
	Path     string      `json:"path,omitempty"`
	Mode     policy.Mode `json:"mode,omitempty"`
	Backend  string      `json:"backend,omitempty"`
	Image    string      `json:"imageDigest,omitempty"`
	Approval *approval   `json:"approval,omitempty"`

	Network        []decision `json:"network,omitempty"`
	NetworkOmitted int        `json:"networkOmitted,omitempty"`
	Outcome        *outcome   `json:"outcome,omitempty"`

	log   io.Writer
	mask  func(string) string
	began time.Time
	mu    sync.Mutex
}

type approval struct {
	Mode    policy.Mode `json:"mode"`
	Granted bool        `json:"granted"`
}

type decision struct {
	Target  string `json:"target"`
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason,omitempty"`
}

type outcome struct {
	Status      string  `json:"status"`
	Code        string  `json:"code,omitempty"`
	ExitCode    *int    `json:"exitCode,omitempty"`
	Signal      *string `json:"signal,omitempty"`
	Limit       string  `json:"limit,omitempty"`
	FileDenials int     `json:"fileDenials,omitempty"`
	Enforcement string  `json:"enforcement,omitempty"`
	HTTPStatus  int     `json:"httpStatus,omitempty"`
	Bytes       int64   `json:"bytes,omitempty"`
	DurationMs  int64   `json:"durationMs"`
}

func (s *Session) newRecord(tool string) *record {
	if !slices.Contains(toolNames, tool) {
		tool = "unknown"
	}
	return &record{Version: auditVersion, ID: rand.Text(), Tenant: s.config.Tenant, Tool: tool,
		log: s.config.Audit, mask: s.web.Mask, began: time.Now()}
}

func (r *record) setSource(source []byte) {
	if r.log != nil {
		sum := sha256.Sum256(source)
		r.Source = hex.EncodeToString(sum[:])
	}
}

func (r *record) setPath(path string) {
	path, _, _ = strings.Cut(r.mask(path), "?") // a client may have escaped a whole URL
	r.Path = fmt.Sprintf("%.300s", path)
}

func (r *record) observe(d gate.Decision) {
	if r.log == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch entry := (decision{r.mask(d.Target), d.Allowed, r.mask(d.Reason)}); {
	case slices.Contains(r.Network, entry):
	case len(r.Network) == maxDecisions:
		r.NetworkOmitted++
	default:
		r.Network = append(r.Network, entry)
	}
}

func (r *record) write(event string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Event, r.Time = event, time.Now().UTC()
	if r.log == nil {
		return nil
	}
	_, err := r.log.Write(append(encode(r), '\n'))
	return err
}

// start must succeed before a call has any effect.
func (r *record) start() error {
	if err := r.write("start"); err != nil {
		r.log = nil
		return refuse("unavailable", "the audit log cannot be written, so the call was refused: %w", err)
	}
	return nil
}

func (r *record) end(o outcome) {
	o.DurationMs = time.Since(r.began).Milliseconds()
	r.Outcome = &o
	if err := r.write("end"); err != nil {
		slog.Error("the end of a call is missing from the audit log", "id", r.ID, "error", err)
	}
}

// fail logs a call that got no result, however early it stopped.
func (r *record) fail(err *Error) {
	if r.Event != "" || r.start() == nil {
		r.end(outcome{Status: "error", Code: err.Code})
	}
}

func (e ending) outcome() outcome {
	o := outcome{Status: "exited", ExitCode: e.ExitCode, Signal: e.Signal, Limit: e.Limit, Enforcement: e.Sandbox.Enforcement}
	switch {
	case e.TimedOut:
		o.Status = "timed_out"
	case e.Aborted:
		o.Status = "aborted"
	case e.Signal != nil:
		o.Status = "killed"
	}
	for _, d := range e.Denials {
		if d.Kind == "file" {
			o.FileDenials++
		}
	}
	return o
}

func httpOutcome(result json.RawMessage) outcome {
	var response struct {
		OK     bool
		Status int
		Error  struct{ Code string }
	}
	if json.Unmarshal(result, &response) == nil && response.OK {
		return outcome{Status: "ok", HTTPStatus: response.Status}
	}
	return outcome{Status: "error", Code: response.Error.Code}
}
