package server

import (
	"encoding/json"
	"time"
)

// An auditLine records a request that is not a call, and so reaches no session's log.
type auditLine struct {
	Version int               `json:"v"`
	Time    time.Time         `json:"time"`
	Event   string            `json:"event"`
	ID      string            `json:"id"`
	RunID   string            `json:"runId,omitempty"`
	Tenant  string            `json:"tenant,omitempty"`
	Client  string            `json:"client"`
	Token   string            `json:"token,omitempty"`
	Outcome map[string]string `json:"outcome,omitempty"`
	Omitted int64             `json:"refusalsOmitted,omitempty"`
}

// Refused tokens get a line each in the audit log, up to a burst, and then one line a second.
const refusalBurst = 20

// logRefusal writes the audit line of a request that did not authenticate.
func (s *Server) logRefusal(c *caller) {
	s.strangers.Add(1)
	if !s.refusalRate.Allow() {
		s.refusalsOmitted.Add(1)
		return
	}
	s.log(c, auditLine{
		Event: "refused", Tenant: c.claimed, Omitted: s.refusalsOmitted.Swap(0),
		Outcome: map[string]string{"status": "error", "code": "unauthorized"},
	})
}

// logStop records who ended a run, since the run's own lines name only who started it.
func (s *Server) logStop(c *caller, runID string) {
	s.log(c, auditLine{Event: "stop", RunID: runID, Tenant: c.tenant.name})
}

func (s *Server) log(c *caller, line auditLine) {
	if s.options.Audit == nil {
		return
	}
	line.Version, line.Time = 1, time.Now().UTC()
	line.ID, line.Client, line.Token = c.origin.ID, c.origin.Client, c.origin.Token
	text, _ := json.Marshal(line)
	// A log that is down must not keep a stranger from being refused, or a run from being ended.
	_, _ = s.options.Audit.Write(append(text, '\n'))
}
