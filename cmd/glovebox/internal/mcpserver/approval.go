package mcpserver

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	// maxReviewed is the longest program that is shown. It is never shown in part.
	maxReviewed  = 64 << 10
	questionTTL  = 30 * time.Minute
	maxQuestions = 100
	// minAnswerTime is less than anyone takes to read a question and answer it.
	minAnswerTime = time.Second
)

// approvals remembers the questions that are out. The protocol has the client
// send the call again with the answer, so each answer is bound to the
// arguments that were shown, and can be used once.
type approvals struct {
	mu    sync.Mutex
	asked map[string]question
	// unattended says that the client turned down the last question by itself, as one does when it runs headless.
	unattended atomic.Bool
}

type question struct {
	arguments [sha256.Size]byte
	at        time.Time
}

// available reports whether a call may lead to a question, and so whether a denial offers one. An unattended client is
// offered none, but is still asked if its model insists, since a person may have come.
func (a *approvals) available(req *mcp.CallToolRequest) bool {
	var call struct{ Justification string }
	if a.unattended.Load() && (json.Unmarshal(req.Params.Arguments, &call) != nil || call.Justification == "") {
		return false
	}
	return canElicit(req)
}

func canElicit(req *mcp.CallToolRequest) bool {
	client := req.ClientCapabilities()
	if client == nil || client.Elicitation == nil {
		return false
	}
	return client.Elicitation.Form != nil || client.Elicitation.URL == nil
}

// decide returns nil if req carries a person's yes, or else a question to send
// and plugin.ErrAsking, or else the reason for a no.
func (a *approvals) decide(
	req *mcp.CallToolRequest, given json.RawMessage, e plugin.Escalation,
) (*mcp.CallToolResult, error) {
	if err := checkReadable(e); err != nil {
		return nil, err
	}
	var arguments map[string]any
	if err := json.Unmarshal(given, &arguments); err != nil {
		return nil, err
	}
	canonical, _ := json.Marshal(arguments)
	sum := sha256.Sum256(fmt.Appendf(nil, "%q%s", e.Grants, canonical))

	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.asked, func(_ string, q question) bool { return time.Since(q.at) > questionTTL })
	if state := req.Params.RequestState; state != "" {
		asked, known := a.asked[state]
		delete(a.asked, state)
		answer, _ := req.Params.InputResponses["approval"].(*mcp.ElicitResult)
		if !known || asked.arguments != sum {
			return nil, errors.New("the answer is for another call, was already used or has expired")
		}
		accepted := answer != nil && answer.Action == "accept"
		a.unattended.Store(!accepted && time.Since(asked.at) < minAnswerTime)
		switch {
		case a.unattended.Load():
			return nil, errors.New("the client declined at once, as it does with nobody to ask; do not ask again")
		case !accepted || answer.Content["approve"] == false:
			return nil, errors.New("it was declined; do not ask again for this")
		case answer.Content["approve"] != true:
			return nil, errNoAnswer
		}
		return nil, nil
	}
	switch {
	case len(canonical) > maxReviewed:
		return nil, errors.New("the call is over 64 KiB, too long for a person to review; send a shorter one")
	case len(a.asked) >= maxQuestions:
		return nil, errors.New("too many questions are unanswered")
	case a.asked == nil:
		a.asked = map[string]question{}
	}
	state := rand.Text()
	a.asked[state] = question{sum, time.Now()}
	return &mcp.CallToolResult{RequestState: state, InputRequests: mcp.InputRequestMap{"approval": form(e, arguments)}},
		plugin.ErrAsking
}

var errNoAnswer = errors.New("the client brought no person's answer; do not ask again for this")

// A questionKey finds, in a request's context, the flag that noteQuestion sets.
type questionKey struct{}

// noteQuestion records that the reply to the request of ctx is a question.
func noteQuestion(ctx context.Context) { ctx.Value(questionKey{}).(*atomic.Bool).Store(true) }

// explainFailedQuestions turns a question that failed into a refusal that a model can read. Under the older protocols
// the SDK puts the question, and makes a protocol error of an answer that leaves the form empty.
func explainFailedQuestions(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		var asked atomic.Bool
		result, err := next(context.WithValue(ctx, questionKey{}, &asked), method, req)
		if err != nil && asked.Load() {
			const refusal = "the escalation was not approved, and nothing was run: %w (%w)"
			return reply(nil, fmt.Errorf(refusal, errNoAnswer, err)), nil
		}
		return result, err
	}
}

// checkReadable refuses a source that Python would decode otherwise than a person reads it. In UTF-7, for one, what
// looks like a comment can hold a line break and a statement.
func checkReadable(e plugin.Escalation) error {
	if e.IsCommand {
		return nil
	}
	declaration := regexp.MustCompile(`#.*?coding[:=][ \t]*([-\w.]+)`)
	lines := strings.SplitN(pythonLines(e.Source), "\n", 3)
	for _, line := range lines[:min(len(lines), 2)] {
		found := declaration.FindStringSubmatch(line)
		if found != nil && !slices.Contains([]string{"utf-8", "utf8", "utf_8", "ascii"}, strings.ToLower(found[1])) {
			return fmt.Errorf("the source declares the encoding %.40q, so a person could not see what would run; "+
				"remove that comment", found[1])
		}
	}
	return nil
}
