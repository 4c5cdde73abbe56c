package server

import "github.com/glovebox-sh/glovebox/plugin"

// This file logs the requests that are not calls, and so reach no session.

// Refused tokens get a line each in the audit log, up to a burst, and then one line a second.
const refusalBurst = 20

// logRefusal writes the audit line of a request that did not authenticate.
func (s *Server) logRefusal(c *caller) {
	s.refusals.Add(1)
	if !s.refusalRate.Allow() {
		s.refusalsOmitted.Add(1)
		return
	}
	s.log(c, plugin.Event{
		Event: "refused", Tenant: c.claimed, RefusalsOmitted: s.refusalsOmitted.Swap(0),
		Outcome: &plugin.Outcome{Status: "error", Code: string(unauthorized)},
	})
}

// logStop records who ended a run, since the run's own lines name only who started it.
func (s *Server) logStop(c *caller, runID string) {
	s.log(c, plugin.Event{Event: "stop", RunID: runID, Tenant: c.tenant.name})
}

func (s *Server) log(c *caller, line plugin.Event) {
	if s.options.Audit == nil {
		return
	}
	line.ID, line.Client, line.Token = c.origin.ID, c.origin.Client, c.origin.Token
	// A log that is down must not keep a request from being refused, or a run from being ended.
	_ = line.Append(s.options.Audit)
}
