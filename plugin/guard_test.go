package plugin_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

func put(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
		t.Fatal(err)
	}
}

func TestSettingsMayNotGoThroughALinkInTheWorkspace(t *testing.T) {
	t.Parallel()
	d, outside := newDesk(t, nil), testenv.SharedDir(t)
	// The second link is out of programs' reach, but leads through the first.
	if err := errors.Join(os.Mkdir(outside+"/data", 0o755), os.Symlink(outside+"/data", d.path("link")),
		os.Symlink(d.path("link"), outside+"/indirect"), os.Symlink("data", outside+"/safe")); err != nil {
		t.Fatal(err)
	}
	for _, name := range []func(*plugin.Config, string){
		func(c *plugin.Config, path string) { c.Policy.Read = []string{path} },
		func(c *plugin.Config, path string) { c.Policy.Write = []string{path} },
		func(c *plugin.Config, path string) { c.Private = []string{path + "/config.toml"} },
		func(c *plugin.Config, path string) { c.StateDir = path },
	} {
		for _, path := range []string{d.path("link"), outside + "/indirect", outside + "/safe"} {
			config := plugin.Config{Backend: native.New(native.Options{}), StateDir: t.TempDir(),
				Policy: policy.Policy{Workspace: d.workspace}}
			name(&config, path)
			if _, err := plugin.New(config); !strings.HasSuffix(path, "safe") {
				d.refuses(err, "denied", "symbolic link "+d.path("link"), outside+"/data")
			} else if err != nil {
				t.Error(err)
			}
		}
	}

	elsewhere := newDesk(t, func(c *plugin.Config) { c.Policy.Read = []string{d.path("link")} })
	elsewhere.do("python", object{"code": "pass"})
	_, err := elsewhere.try(scoped("python", plugin.Scope{Workspace: d.workspace}),
		object{"code": "pass"})
	d.refuses(err, "denied", "symbolic link")
}

func TestANewAuditLogInTheWorkspaceIsHidden(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) {
		c.Private = []string{filepath.Join(c.Policy.Workspace, "audit.jsonl")}
		c.Audit, c.AuditPath = io.Discard, c.Private[0]
	})
	for range 2 {
		r := d.do("python", object{"code": touch + "; open('audit.jsonl', 'w')"})
		if !strings.Contains(r.Text, "glovebox's own") {
			t.Error(r.Text)
		}
		err := errors.Join(os.Remove(d.path("ran")), os.Rename(d.path("audit.jsonl"), d.path("rotated")))
		if err != nil {
			t.Fatal(err)
		}
	}
}

func (d *desk) repository(config string) {
	for name, text := range map[string]string{"HEAD": "ref: refs/heads/main\n", "config": config, "objects/x": "",
		"refs/x": "", "hooks/x": ""} {
		put(d.T, d.path(".git/"+name), text)
	}
}

func TestABrokenGitConfigStopsOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	put(t, d.path("fixture/.git/config"), "[oops")
	d.do("python", object{"code": "pass"})
	d.repository("[oops")
	if r := d.do("python", object{"code": touch}); *r.ExitCode != 0 {
		t.Error(r.Text)
	}
	_, err := d.try(scoped("python", plugin.Scope{Mode: policy.ReadOnly}), object{"code": "pass"})
	if err != nil {
		t.Error(err)
	}
}

// A hard link does what a filesystem that ignores case does: it gives the file a second spelling.
func TestAnotherLetterCaseIsNoticed(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) {
		c.Policy.Hide, c.Policy.Read = []string{".env"}, []string{filepath.Join(c.Policy.Workspace, "kept")}
		put(t, c.Policy.Read[0], "")
	})
	put(t, d.path(".env"), "")
	for name, alias := range map[string]string{".env": ".ENV", "kept": "KEPT"} {
		d.do("python", object{"code": "pass"})
		if err := os.Link(d.path(name), d.path(alias)); err != nil {
			t.Fatal(err)
		}
		_, err := d.try(python, object{"code": "pass"})
		d.refuses(err, "denied", "ignores letter case")
		_ = os.Remove(d.path(alias))
	}
}

func TestVenvNeverRunsUnconfined(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	put(t, d.path(".venv/bin/python"), "#!/bin/sh\necho planted")
	for mode, want := range map[policy.Mode]string{policy.WorkspaceWrite: "planted\n",
		policy.DangerFullAccess: "1\n[.venv was not used"} {
		r, err := d.try(scoped("python", plugin.Scope{Mode: mode}), object{"code": "print(1)"})
		if !strings.HasPrefix(r.Text, want) {
			t.Errorf("%s: %q, %v", mode, r.Text, err)
		}
	}
}

func TestFailuresGetTheRightExplanation(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	put(t, d.path("sub/helper.py"), "")
	for code, want := range map[string]string{
		"import helper": "[module helper is in " + d.path("sub") + ",",
		"import absent": `packages: ["absent"]`,
		"import socket; socket.create_connection(('127.0.0.1', 1))":             "add --allow-net 127.0.0.1:1]",
		"raise ConnectionRefusedError(111, 'as a library reports it')":          "localhost is the sandbox's own",
		"import os; r, w = os.pipe(); os.set_blocking(r, False); os.read(r, 1)": "unavailable\n[exit code: 1]",
	} {
		if r := d.do("python", object{"code": code}); !strings.Contains(r.Text, want) || r.Limit != "" {
			t.Errorf("%s: %s", code, r.Text)
		}
	}
}

// scoped returns a call from a host application's session.
func scoped(tool string, scope plugin.Scope) plugin.Call {
	return plugin.Call{Tool: tool, Caller: plugin.Caller{Scope: &scope}}
}
