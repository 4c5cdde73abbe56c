package server

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// A run is a program that holds a place.
type run struct {
	RunID     string    `json:"runId"`
	Tenant    string    `json:"tenant"`
	Tool      string    `json:"tool"`
	Lasting   bool      `json:"background"`
	StartedAt time.Time `json:"startedAt"`
	RequestID string    `json:"requestId"`
	Token     string    `json:"token"`
	Client    string    `json:"client"`

	stop  func(reason string)
	ended chan struct{}
}

// allRuns lists what is running.
func (s *Server) allRuns() []*run {
	all := []*run{}
	for r := range s.runs.Range {
		all = append(all, r.(*run))
	}
	return all
}

// admit is a call's [plugin.Caller.Admit]. It waits for a place, and then keeps the run where it can be ended.
func (s *Server) admit(ctx context.Context, c *caller, asked plugin.Admission) (release func(), err error) {
	t, began := c.tenant, time.Now()
	leave, err := s.queue.admit(ctx, &t.lane, need{lasting: asked.Lasting, patient: c.patient, since: c.since})
	t.meter.observe(queueSeconds, time.Since(began))
	if err != nil {
		return nil, err
	}
	admitted := &run{
		RunID: asked.RunID, Tenant: t.name, Tool: asked.Tool, Lasting: asked.Lasting, StartedAt: time.Now().UTC(),
		RequestID: c.origin.ID, Token: c.origin.Token, Client: c.origin.Client,
		stop: asked.Stop, ended: make(chan struct{}),
	}
	s.runs.Store(admitted, nil)
	revoke := func() { asked.Stop(context.Cause(c.valid).Error()) }
	unwatch := context.AfterFunc(c.valid, revoke)
	disarm := func() bool { return false }
	if limit := time.Duration(t.maxJobTime.Load()); asked.Lasting && limit > 0 {
		reason := fmt.Sprintf("it reached the server's max_job_time of %v", limit)
		disarm = time.AfterFunc(limit, func() { asked.Stop(reason) }).Stop
	}
	return sync.OnceFunc(func() {
		if unwatch(); c.valid.Err() != nil {
			revoke() // The request's own end may have come first, and gives no reason.
		}
		disarm()
		s.runs.Delete(admitted)
		close(admitted.ended)
		go func() { // A sandbox holds its place until it is gone.
			asked.AwaitGone()
			leave()
		}()
	}), nil
}

// visibleRuns returns the caller's own runs or, for an admin, everyone's.
func (s *Server) visibleRuns(c *caller) []*run {
	return slices.DeleteFunc(s.allRuns(), func(r *run) bool { return !c.admin && r.Tenant != c.tenant.name })
}

type runList struct {
	Runs []*run `json:"runs"`
}

func (s *Server) listRuns(x *exchange) error {
	list := runList{s.visibleRuns(x.caller)}
	for answer := range askPeers[runList](x.request.Context(), s.options.Peers, "GET", "/v1/runs") {
		list.Runs = append(list.Runs, answer.value.Runs...)
	}
	slices.SortFunc(list.Runs, func(a, b *run) int { return a.StartedAt.Compare(b.StartedAt) })
	return x.reply(http.StatusOK, list)
}

// endRun answers once the run has ended. Another tenant's run gets the same answer as one that does not exist.
func (s *Server) endRun(x *exchange) error {
	if holder := s.replicaFor(x.request.Context(), "run:"+x.parameter); holder != "" {
		return s.options.Peers.relay(x, holder, nil)
	}
	matching := slices.DeleteFunc(s.visibleRuns(x.caller), func(r *run) bool { return r.RunID != x.parameter })
	if len(matching) == 0 {
		return plugin.NotFound.Errorf("no such run is running; GET /v1/runs lists those that are")
	}
	slog.Info("a run is ended on request", "run", x.parameter, "tenant", matching[0].Tenant,
		"by", x.caller.tenant.name, "token", x.caller.origin.Token, "request", x.caller.origin.ID)
	s.logStop(x.caller, x.parameter)
	for _, r := range matching {
		r.stop("it was ended through the server's /v1/runs")
	}
	for _, r := range matching {
		select {
		case <-r.ended:
		case <-x.request.Context().Done():
			return x.request.Context().Err()
		}
	}
	return x.reply(http.StatusOK, map[string]string{"runId": x.parameter, "status": "ended"})
}
