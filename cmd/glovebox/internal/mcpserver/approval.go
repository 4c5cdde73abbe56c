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
	"unicode"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	// maxReviewed is the longest program that is shown. It is never shown in part.
	maxReviewed  = 64 << 10
	questionLife = 30 * time.Minute
	maxQuestions = 100
)

// approvalForm has a box that a person must tick. Codex, in its automatic modes, accepts a form with no fields by
// itself, and other clients accept any form and leave it empty.
const approvalForm = `{"type":"object","required":["approve"],"properties":{"approve":` +
	`{"type":"boolean","title":"Run it in the wider mode, this once","default":false}}}`

// approvals remembers the questions that are out. The protocol has the client
// send the call again with the answer, so each answer is bound to the
// arguments that were shown, and can be used once.
type approvals struct {
	mu    sync.Mutex
	asked map[string]question
}

type question struct {
	arguments [sha256.Size]byte
	at        time.Time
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
	sum := sha256.Sum256(canonical)

	a.mu.Lock()
	defer a.mu.Unlock()
	maps.DeleteFunc(a.asked, func(_ string, q question) bool { return time.Since(q.at) > questionLife })
	if state := req.Params.RequestState; state != "" {
		asked, known := a.asked[state]
		delete(a.asked, state)
		answer, _ := req.Params.InputResponses["approval"].(*mcp.ElicitResult)
		switch {
		case !known || asked.arguments != sum:
			return nil, errors.New("the answer is for another call, was already used or has expired")
		case answer == nil || answer.Action != "accept" || answer.Content["approve"] == false:
			return nil, errors.New("the user declined; do not ask again for this")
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
	return &mcp.CallToolResult{RequestState: state, InputRequests: mcp.InputRequestMap{"approval": &mcp.ElicitParams{
		Mode: "form", Message: prompt(e, arguments),
		RequestedSchema: json.RawMessage(approvalForm),
	}}}, plugin.ErrAsking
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

func prompt(e plugin.Escalation, arguments map[string]any) string {
	meaning := "It could change files in the workspace."
	if e.Mode == policy.DangerFullAccess {
		meaning = "It would run on this machine with no sandbox, and could do anything that you can."
	}
	subject, heading, shown := "program", "Program", pythonLines(e.Source)
	if e.IsCommand { // A shell does not end a line at a CR, so it is left to show as a control.
		subject, heading, shown = "command", "Command", e.Source
	}
	text := fmt.Sprintf("Run this %s once under %s? %s\n\nJustification: %s\n",
		subject, e.Mode, meaning, oneLine(e.Justification))
	for _, name := range slices.Sorted(maps.Keys(arguments)) {
		if !slices.Contains([]string{"code", "command", "argv", "justification", "sandbox_permissions"}, name) {
			value, _ := json.Marshal(arguments[name])
			text += fmt.Sprintf("%s: %s\n", name, value)
		}
	}
	return printable(text + "\n" + heading + ":\n" + shown)
}

// pythonLines breaks lines where Python does, which includes a bare CR.
func pythonLines(source string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source)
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

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// printable replaces the controls that could hide or reorder what a person is shown.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
