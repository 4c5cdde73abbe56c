package conformance

// This file has the helpers for cases that go through package plugin.

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin"
)

type args = map[string]any

// A result is what a tool that ran a program returned.
type result struct {
	ExitCode          *int
	Signal            *string
	TimedOut, Aborted bool
	Stdout, Stderr    struct {
		Text, SpillPath string
		Truncated       bool
	}
	Sandbox struct {
		Denied      bool
		Enforcement string
	}
	Limit   string
	Denials []struct{ Kind, Target, Reason string }
	Figures []struct{ Path string }

	// Text is what a model reads. JSON is the whole result, for a case that needs other fields.
	Text string `json:"-"`
	JSON []byte `json:"-"`
	// Changed is the line that tells of changes. It is taken out of Text, since not every backend gives one.
	Changed string `json:"-"`
}

func (r result) exited(code int) bool { return r.ExitCode != nil && *r.ExitCode == code }

// newSession starts a session with the case's config as it is at this moment.
func (c *testCase) newSession() *plugin.Session {
	c.Helper()
	session, err := plugin.New(c.config)
	c.must(err)
	c.Cleanup(func() { _ = session.Close() })
	return session
}

// send makes a call with these arguments, and decodes its result.
func (c *testCase) send(ctx context.Context, session *plugin.Session, call plugin.Call, given args) (result, error) {
	var err error
	call.Arguments, err = json.Marshal(given)
	c.must(err)
	return resultOf(session.Call(ctx, call))
}

func resultOf[T any](answer *plugin.Answer[T], err error) (result, error) {
	if err != nil {
		return result{}, err
	}
	changed := regexp.MustCompile(`(?m)^\[changed: .*\]$\n?`)
	r := result{Text: changed.ReplaceAllString(answer.Text, ""), Changed: changed.FindString(answer.Text)}
	r.JSON = answer.JSON
	err = json.Unmarshal(answer.JSON, &r)
	return r, err
}

// callTool makes a call that must have a result, in a session that may take several.
func (c *testCase) callTool(session *plugin.Session, tool string, arguments args) result {
	c.Helper()
	r, err := c.send(c.Context(), session, plugin.Call{Tool: tool}, arguments)
	c.must(err)
	return r
}

// try makes one python call in a session of its own.
func (c *testCase) try(ctx context.Context, arguments args, console *plugin.Console) (result, error) {
	return c.send(ctx, c.newSession(), plugin.Call{Tool: "python", Caller: plugin.Caller{Console: console}}, arguments)
}

// tryBytes runs source, which need not be UTF-8, on a console.
func (c *testCase) tryBytes(source string, console plugin.Console) (result, error) {
	from := plugin.Caller{Console: &console}
	return resultOf(c.newSession().Python(c.Context(), from, plugin.PythonArgs{Code: source}))
}

func (c *testCase) call(arguments args) result {
	c.Helper()
	r, err := c.try(c.Context(), arguments, nil)
	c.must(err)
	return r
}

func (c *testCase) run(code string) result {
	c.Helper()
	return c.call(args{"code": code})
}

// ok runs a program that must succeed in silence on stderr, and returns its stdout.
func (c *testCase) ok(code string) string {
	c.Helper()
	r := c.run(code)
	c.expect(r, r.exited(0) && r.Stderr.Text == "", "success, with nothing on stderr")
	return strings.TrimSpace(r.Stdout.Text)
}

func (c *testCase) prints(code, want string) {
	c.Helper()
	if got := c.ok(code); got != want {
		c.Fatalf("the program printed %q, want %q", got, want)
	}
}

func (c *testCase) expect(r result, holds bool, want string) {
	c.Helper()
	if !holds {
		c.Fatalf("want %s; got limit %q, denials %+v and:\n%.3000s", want, r.Limit, r.Denials, r.Text)
	}
}

// denied runs a program that must fail with one file denial, whose reason has because in it. It returns the
// program's stdout.
func (c *testCase) denied(code, because string) string {
	c.Helper()
	r := c.run(code)
	want := "a file denial because of " + because + " from " + code
	c.expect(r, r.exited(1) && r.Sandbox.Denied && len(r.Denials) == 1, want)
	c.expect(r, r.Denials[0].Kind == "file" && strings.Contains(r.Denials[0].Reason, because), want)
	c.expect(r, strings.Contains(r.Text, "[sandbox: file access denied under "), want)
	return strings.TrimSpace(r.Stdout.Text)
}

// refused checks that a control which the backend lacks stops the call.
func (c *testCase) refused(control string) {
	c.Helper()
	_, err := c.try(c.Context(), args{"code": "open('ran', 'w')", "save_to": "saved.py"}, nil)
	if err == nil || !strings.Contains(err.Error(), control) {
		c.Fatalf("got %v, want a refusal that names %s", err, control)
	}
	for _, name := range []string{"ran", "saved.py"} {
		if _, err := os.Stat(filepath.Join(c.workspace, name)); err == nil {
			c.Fatalf("a refused call made %s", name)
		}
	}
}

// reported checks that a result owns up to a default that the backend lacks.
func (c *testCase) reported() {
	c.Helper()
	if c.enforcement != "partial" {
		c.Fatalf("results report %q enforcement, want partial", c.enforcement)
	}
}
