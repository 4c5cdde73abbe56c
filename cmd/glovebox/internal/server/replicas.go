package server

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/plugin"
)

// Replicas share workspaces and the state folder, and nothing else. A job, a run or an interpreter lives in the replica
// that started it. A call about one is passed to that replica, which is found by asking them all.

// maxHoldings is more than the finished jobs that a session keeps.
const maxHoldings = 512

// holdings remembers a tenant's jobs and interpreters in this replica, by keys such as "job:python-1".
type holdings struct {
	mu  sync.Mutex
	all []holding // the one used last is at the end
}

type holding struct {
	key string
	// requestID is that of the request which started it.
	requestID string
}

// add notes a use. To make room it forgets the oldest thing that is not running.
func (h *holdings) add(key, requestID string, running *runs) {
	h.mu.Lock()
	defer h.mu.Unlock()
	used := holding{key, requestID}
	if i := h.index(key); i >= 0 {
		if running.startedBy(h.all[i].requestID) {
			used = h.all[i]
		}
		h.all = slices.Delete(h.all, i, i+1)
	}
	h.all = append(h.all, used)
	if len(h.all) > maxHoldings {
		if i := slices.IndexFunc(h.all, func(old holding) bool { return !running.startedBy(old.requestID) }); i >= 0 {
			h.all = slices.Delete(h.all, i, i+1)
		}
	}
}

func (h *holdings) has(key string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.index(key) >= 0
}

func (h *holdings) index(key string) int {
	return slices.IndexFunc(h.all, func(each holding) bool { return each.key == key })
}

// subjectOf returns the key of the job or interpreter that a call is about, or "" if any replica can serve it.
func subjectOf(call plugin.Decoded) string {
	switch args := call.Args.(type) {
	case *plugin.ReplArgs:
		return fmt.Sprintf("repl:%.200s", args.Interpreter())
	case *plugin.JobOutputArgs:
		return fmt.Sprintf("job:%.200s", args.JobID)
	case *plugin.JobKillArgs:
		return fmt.Sprintf("job:%.200s", args.JobID)
	}
	return ""
}

// holds reports whether this replica has what a key names, for this caller.
func (s *Server) holds(c *caller, key string) bool {
	isIt := func(r *run) bool { return key == "run:"+r.RunID }
	return c.tenant.held.has(key) || slices.ContainsFunc(s.visibleRuns(c), isIt)
}

// A standing is a replica's answer to whether it holds something.
type standing struct {
	Replica  string `json:"replica"`
	Holds    bool   `json:"holds"`
	Draining bool   `json:"draining"`
}

func (s *Server) standingOn(c *caller, key string) standing {
	answer := standing{Holds: s.holds(c, key), Draining: s.draining.Load()}
	if s.options.Peers != nil {
		answer.Replica = s.options.Peers.id
	}
	return answer
}

func (s *Server) describeReplica(x *exchange) error {
	return x.reply(http.StatusOK, s.standingOn(x.caller, x.request.URL.Query().Get("holds")))
}

// holderOf returns the address of the replica that should serve a call about key, or "" for this one.
func (s *Server) holderOf(ctx context.Context, key string) string {
	c := callerOf(ctx)
	if key == "" || s.options.Peers == nil || s.holds(c, key) {
		return ""
	}
	// A new interpreter goes to the replica that ranks highest for its name. Every replica ranks alike, so two first
	// calls at once reach the same one.
	rank := func(of standing) string {
		return fmt.Sprintf("%t %x", !of.Draining, sha256.Sum256([]byte(of.Replica+c.tenant.name+key)))
	}
	best, bestRank := "", rank(s.standingOn(c, key))
	for answer := range askPeers[standing](ctx, s.options.Peers, "GET", "/v1/replica?holds="+url.QueryEscape(key)) {
		if answer.value.Holds {
			return answer.address
		}
		if strings.HasPrefix(key, "repl:") && rank(answer.value) > bestRank {
			best, bestRank = answer.address, rank(answer.value)
		}
	}
	return best
}

// joinReplicas makes a call's result true of all replicas, and remembers what the call left in this one.
func (s *Server) joinReplicas(ctx context.Context, call plugin.Decoded, result *plugin.Result) {
	c, key := callerOf(ctx), subjectOf(call)
	switch value := result.Value.(type) {
	case *plugin.JobStarted:
		key = "job:" + value.JobID
	case *plugin.JobList:
		for answer := range askPeers[plugin.JobList](ctx, s.options.Peers, "POST", "/v1/tools/job_list") {
			value.Jobs = append(value.Jobs, answer.value.Jobs...)
		}
		result.JSON, _ = json.Marshal(value)
		result.Text = value.Text()
	}
	if key != "" {
		c.tenant.held.add(key, c.origin.ID, &s.runs)
	}
}
