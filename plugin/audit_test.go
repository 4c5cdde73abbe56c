package plugin_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

type auditLines struct {
	mu    sync.Mutex
	lines []string
}

func (a *auditLines) Write(line []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lines = append(a.lines, string(line))
	return len(line), nil
}

// sameAsSample reports whether got has each field of a sample's line. Values that
// differ from run to run, or are prose, need only have the same type.
func sameAsSample(name string, got, sample any) bool {
	switch sample := sample.(type) {
	case object:
		fields, _ := got.(object)
		for name := range sample {
			if !sameAsSample(name, fields[name], sample[name]) {
				return false
			}
		}
		return true
	case []any:
		list, _ := got.([]any)
		for i := range sample {
			if len(list) != len(sample) || !sameAsSample(name, list[i], sample[i]) {
				return false
			}
		}
		return true
	}
	if regexp.MustCompile(`^(time|id|durationMs|imageDigest|target|reason|enforcement)$`).MatchString(name) {
		return reflect.TypeOf(got) == reflect.TypeOf(sample)
	}
	return got == sample
}

// The sample is never rewritten: a release may add fields to version 1, but
// whoever reads the sample must be able to read that release's lines.
func TestAuditKeepsVersion1(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusTeapot)
	}))
	defer origin.Close()
	closed := httptest.NewServer(nil)
	defer closed.Close()
	rule, _ := policy.ParseRule(origin.Listener.Addr().String())
	var log auditLines
	d := newDesk(t, func(c *plugin.Config) {
		c.Audit, c.Tenant = &log, "alice"
		c.Policy.Network = policy.Network{Allow: []policy.Rule{rule}, Public: policy.PublicNone}
		c.Secrets = map[string]plugin.Secret{"api": {Value: "hunter2hunter2", Hosts: []policy.Rule{rule},
			Header: "X-Key"}}
	})
	python := plugin.Call{Tool: "python"}
	escalation := object{"code": "pass", "sandbox_permissions": "danger-full-access", "justification": "private"}
	d.do("python", object{"code": "raise SystemExit(3)"})
	d.do("python", object{"code": "open('/usr/private', 'w')"})
	d.do("python", object{"code": "import os; os.kill(os.getpid(), 9)"})
	d.do("python", object{"code": "import time; time.sleep(600)", "timeout_ms": 50})
	_, _ = d.try(python, object{"private": 1})
	_, _ = d.try(answering(nil, new([]plugin.Escalation)), escalation)
	_, _ = d.try(answering(errors.New("private"), new([]plugin.Escalation)), escalation)
	_, _ = d.try(plugin.Call{Tool: "private"}, nil)
	for _, url := range []string{origin.URL + "/private?private", closed.URL + "?private",
		"http://hunter2hunter2.invalid"} {
		arguments := object{"url": url, "body": "private", "method": "POST",
			"auth": object{"type": "bearer", "token": "private"}}
		text, _ := json.Marshal(arguments)
		_, _ = d.Call(t.Context(), plugin.Call{Tool: "http_request", Arguments: text})
	}
	d.do("job_list", nil)
	_, _, _ = d.WriteFile(t.Context(), plugin.Origin{}, "data.csv", strings.NewReader("private"))
	_ = d.ReadFile(t.Context(), plugin.Origin{}, "data.csv", func(r io.ReadSeeker) { _, _ = io.Copy(io.Discard, r) })
	_ = d.ReadFile(t.Context(), plugin.Origin{}, "../hunter2hunter2?private", nil)
	d.do("python", object{"code": "import time; open('started', 'w'); time.sleep(600)", "run_in_background": true})
	d.awaitFile("started")
	_ = d.Close()

	all := strings.Join(log.lines, "")
	if strings.Contains(all, "private") || strings.Contains(all, "hunter2") {
		t.Errorf("the log holds the caller's text or a secret:\n%s", all)
	}
	if sum := fmt.Sprintf("%x", sha256.Sum256([]byte("raise SystemExit(3)"))); !strings.Contains(log.lines[0], sum) {
		t.Errorf("%s lacks the source's hash", log.lines[0])
	}
	text, err := os.ReadFile("testdata/audit-v1.jsonl")
	sample := strings.Split(strings.TrimSpace(string(text)), "\n")
	if err != nil || len(sample) != len(log.lines) {
		t.Fatalf("%v; the sample has %d lines, and this run:\n%s", err, len(sample), all)
	}
	ids := map[any]int{}
	for i, line := range log.lines {
		var got, want object
		err := errors.Join(json.Unmarshal([]byte(line), &got), json.Unmarshal([]byte(sample[i]), &want))
		if err != nil {
			t.Fatal(err)
		}
		_, err = time.Parse(time.RFC3339, got["time"].(string))
		if err != nil || !sameAsSample("", got, want) || strings.Index(line, "\n") != len(line)-1 {
			t.Errorf("got  %swant %s", line, sample[i])
		}
		if ids[got["id"]]++; ids[got["id"]] != i%2+1 {
			t.Errorf("%s has not the id of its call alone", line)
		}
	}
}

func TestAuditBoundsALine(t *testing.T) {
	var log auditLines
	d := newDesk(t, func(c *plugin.Config) {
		rule, _ := policy.ParseRule("allowed.invalid")
		c.Audit, c.Policy.Network = &log, policy.Network{Allow: []policy.Rule{rule}, Public: policy.PublicNone}
	})
	d.do("python", object{"code": `
import urllib.request
for n in [0, 0, 0, *range(120)]:
    try: urllib.request.urlopen(f"http://host{n}.invalid")
    except OSError: pass`})
	end := log.lines[1]
	if strings.Count(end, `"allowed":false`) != 100 || !strings.Contains(end, `"networkOmitted":20,`) {
		t.Errorf("got %s", end)
	}
}
