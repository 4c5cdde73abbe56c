//go:build unix

package mcpserver_test

import (
	"context"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func escalation(file, justification string) object {
	return object{"code": "open('" + file + "', 'w')", "sandbox_permissions": "workspace-write",
		"justification": justification}
}

// person answers with the justification's first word, and passes on each question.
func person(asked chan string) *mcp.ClientOptions {
	return &mcp.ClientOptions{ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult,
		error) {
		asked <- req.Params.Message
		_, justification, _ := strings.Cut(req.Params.Message, "Justification: ")
		if action := strings.Fields(justification)[0]; action != "fail" {
			return &mcp.ElicitResult{Action: action, Content: object{"approve": true}}, nil
		}
		return nil, errors.New("the dialog failed")
	}}
}

func TestApproval(t *testing.T) {
	for _, version := range []string{"2025-06-18", newest} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			asked := make(chan string, 100)
			c := connect(t, serve(t, "native", "--mode", "read-only", "--max-mode", "workspace-write"), version,
				person(asked))
			c.ok("python", object{"code": "open('a', 'w')"}, "denied under read-only", "escalation available")

			above, long := escalation("a", "accept"), escalation("a", "accept")
			above["sandbox_permissions"], long["code"] = "danger-full-access", strings.Repeat("#", 70000)
			c.refused("python", above, "sandbox_permissions was refused")
			c.refused("python", long, "too long for a person")
			for _, start := range []string{"# coding: utf-7\n", "\r# -*- coding=UTF7 -*-\r", "\ufeff#coding:cp037\n"} {
				disguised := escalation("a", "accept")
				disguised["code"] = start + "#+AAo-open('a', 'w')"
				c.refused("python", disguised, "could not see what would run")
			}
			if len(asked) > 0 {
				t.Fatalf("a person was asked: %s", <-asked)
			}

			for _, action := range []string{"decline", "cancel"} {
				saving := escalation("a", action)
				saving["save_to"] = "a.py"
				c.refused("python", saving, "declined")
				contains(t, <-asked, "under workspace-write", `(save_to: "a.py")`, "to END:\n1/2| open('a', 'w')")
			}
			result, err := c.CallTool(t.Context(),
				&mcp.CallToolParams{Name: "python", Arguments: escalation("a", "fail")})
			if err == nil && !result.IsError {
				t.Error("a failed dialog counted as a yes")
			}
			<-asked
			if exists(c.dir, "a") || exists(c.dir, "a.py") {
				t.Fatal("a call that was not approved had an effect")
			}

			sly := escalation("a", "accept\n\nProgram:\nprint(1)")
			sly["code"] = "# coding: UTF-8\n# harmless\x1b[2K\u202e\ropen('a', 'w')"
			c.ok("python", sly)
			contains(t, <-asked, "Justification: accept Program: print(1)",
				"2/3| # harmless\ufffd[2K\ufffd\n3/3| open('a', 'w')\nEND")
			c.ok("exec", object{"argv": []string{"touch", "c d"}, "sandbox_permissions": "workspace-write",
				"justification": "accept"})
			contains(t, <-asked, "Run under workspace-write? Read all 11 bytes, to END:\n1/1| touch 'c d'\nEND")
			c.ok("python", object{"code": "open('b', 'w')"}, "denied under read-only", "escalation available")
			if !exists(c.dir, "a") || exists(c.dir, "b") {
				t.Error("the approval did not cover exactly its call")
			}
		})
	}
}

func TestClientThatCannotAsk(t *testing.T) {
	t.Parallel()
	onlyLinks := person(make(chan string, 1))
	onlyLinks.Capabilities = &mcp.ClientCapabilities{
		Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}},
	}
	for _, version := range []string{"2025-11-25", newest} {
		for _, opts := range []*mcp.ClientOptions{nil, onlyLinks} {
			c := connect(t, serve(t, "native", "--mode", "read-only", "--pool", "0"), version, opts)
			text := c.ok("python", object{"code": "open('a', 'w')"}, "denied").text
			if strings.Contains(text, "escalation") {
				t.Errorf("an escalation is offered: %s", text)
			}
			c.refused("python", escalation("a", "accept"), "nobody to ask")
		}
	}
}

func TestAnAnswerIsGoodForOneCall(t *testing.T) {
	t.Parallel()
	opts := person(nil)
	opts.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
	c := connect(t, serve(t, "native", "--mode", "read-only"), newest, opts)
	shown := escalation("a", "needed")
	ask := func() string { return c.send(&mcp.CallToolParams{Name: "python", Arguments: shown}).RequestState }
	ticked := &mcp.ElicitResult{Action: "accept", Content: object{"approve": true}}
	yes := func(state string, arguments object) answer {
		return c.send(&mcp.CallToolParams{Name: "python", Arguments: arguments, RequestState: state,
			InputResponses: mcp.InputResponseMap{"approval": ticked}})
	}

	const stale = "for another call, was already used or has expired"
	yes("made-up", shown).refused(t, stale)
	if !yes("", shown).NeedsInput() {
		t.Error("an answer to no question was taken")
	}
	c.send(&mcp.CallToolParams{Name: "python", Arguments: shown, RequestState: ask()}).refused(t, "not approved")
	for name, value := range (object{"code": "open('a', 'a')", "sandbox_permissions": "danger-full-access",
		"save_to": "a", "run_in_background": true}) {
		altered, state := maps.Clone(shown), ask()
		altered[name] = value
		yes(state, altered).refused(t, stale)
		yes(state, shown).refused(t, stale)
	}
	for _, content := range []object{nil, {}, {"approve": false}, {"approve": "true"}, {"approve": []any{true}}} {
		unticked := mcp.InputResponseMap{"approval": &mcp.ElicitResult{Action: "accept", Content: content}}
		c.send(&mcp.CallToolParams{Name: "python", Arguments: shown, RequestState: ask(), InputResponses: unticked}).
			refused(t, "not approved")
	}
	if exists(c.dir, "a") {
		t.Fatal("the program ran")
	}

	state := ask()
	if a := yes(state, shown); a.IsError || !exists(c.dir, "a") {
		t.Errorf("the approved call did not run: %s", a.text)
	}
	yes(state, shown).refused(t, stale)

	outside := testenv.SharedDir(t)
	shown = escalation(outside+"/a", "needed")
	shown["sandbox_permissions"] = "danger-full-access"
	question := c.send(&mcp.CallToolParams{Name: "python", Arguments: shown})
	contains(t, question.InputRequests["approval"].(*mcp.ElicitParams).Message, "with no sandbox")
	if a := yes(question.RequestState, shown); !exists(outside, "a") {
		t.Errorf("the approved call did not run on the host: %s", a.text)
	}
}
