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

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin"
)

// Replicas share workspaces and the state folder, and nothing else. A job, a run or an interpreter lives in the replica
// that started it. A call about one is passed to that replica, which is found by asking them all.

// routingKey returns the key of the job or interpreter that a call is about, or "" if any replica can serve it.
func routingKey(tool string, arguments json.RawMessage) string {
	if tool != "repl" && !strings.HasPrefix(tool, "job_") {
		return ""
	}
	switch args := plugin.Decode(tool, arguments).Args.(type) {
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
	switch kind, name, _ := strings.Cut(key, ":"); kind {
	case "job":
		return c.tenant.session.HasJob(name)
	case "repl":
		return c.tenant.session.HasInterpreter(name)
	}
	return slices.ContainsFunc(s.visibleRuns(c), func(r *run) bool { return key == "run:"+r.RunID })
}

// A replicaStatus is a replica's answer to whether it holds something.
type replicaStatus struct {
	Replica  string `json:"replica"`
	Holds    bool   `json:"holds"`
	Draining bool   `json:"draining"`
}

func (s *Server) statusFor(c *caller, key string) replicaStatus {
	answer := replicaStatus{Holds: s.holds(c, key), Draining: s.draining.Load()}
	if s.options.Peers != nil {
		answer.Replica = s.options.Peers.id
	}
	return answer
}

func (s *Server) describeReplica(x *exchange) error {
	return x.reply(http.StatusOK, s.statusFor(x.caller, x.request.URL.Query().Get("holds")))
}

// replicaFor returns the address of the replica that should serve a call about key, or "" for this one.
func (s *Server) replicaFor(ctx context.Context, key string) string {
	c := callerOf(ctx)
	if key == "" || s.options.Peers == nil || s.holds(c, key) {
		return ""
	}
	// A new interpreter goes to the replica that ranks highest for its name. Every replica ranks alike, so two first
	// calls at once reach the same one.
	rank := func(of replicaStatus) string {
		return fmt.Sprintf("%t %x", !of.Draining, sha256.Sum256([]byte(of.Replica+c.tenant.name+key)))
	}
	best, bestRank := "", rank(s.statusFor(c, key))
	target := "/v1/replica?holds=" + url.QueryEscape(key)
	for answer := range askPeers[replicaStatus](ctx, s.options.Peers, "GET", target) {
		if answer.value.Holds {
			return answer.address
		}
		if strings.HasPrefix(key, "repl:") && rank(answer.value) > bestRank {
			best, bestRank = answer.address, rank(answer.value)
		}
	}
	return best
}

// addPeersJobs makes a result of job_list true of all replicas.
func (s *Server) addPeersJobs(ctx context.Context, result *plugin.Result) {
	list, isList := result.Value.(*plugin.JobList)
	if !isList {
		return
	}
	for answer := range askPeers[plugin.JobList](ctx, s.options.Peers, "POST", "/v1/tools/job_list") {
		list.Jobs = append(list.Jobs, answer.value.Jobs...)
	}
	result.JSON, result.Text = plainjson.Must(list), list.Text()
}
