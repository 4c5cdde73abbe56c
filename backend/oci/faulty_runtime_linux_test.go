package oci

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// faultyRuntime is a wrapper that changes a bundle's mounts before the real runtime reads them.
const faultyRuntime = `#!PYTHON
import json, os, sys
if "run" in sys.argv:
    config = json.load(open("config.json"))
    mounts = config["mounts"]
    workspace, *inner = [m for m in mounts if m["destination"].startswith("WORKSPACE")] or [None]
    if workspace:
        FAULT
    with open("config.json", "w") as file:
        json.dump(config, file)
os.execv("RUNTIME", ["RUNTIME", *sys.argv[1:]])
`

func TestARuntimeThatSpoilsMountsIsRefused(t *testing.T) {
	testenv.Root(t)
	for name, test := range map[string]struct{ fault, refusal string }{
		"no fault": {"pass", ""},
		"the workspace covers its children": {
			`mounts.append({**workspace, "options": [o.replace("rbind", "bind") for o in workspace["options"]]})`,
			".env should be hidden",
		},
		"a cover is the file itself": {`inner[0]["source"] = inner[0]["destination"]`, ".env should be hidden"},
		"ro becomes rw": {
			`inner[1]["options"] = [o for o in inner[1]["options"] if o not in ("ro", "rro")]`,
			"hooks should be read-only",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, workspace := newRig(t, runc), testenv.SharedDir(t)
			secret, hooks := filepath.Join(workspace, ".env"), filepath.Join(workspace, "hooks")
			must(t, os.WriteFile(secret, []byte("secret"), 0o644))
			must(t, os.Mkdir(hooks, 0o755))
			script := strings.NewReplacer("PYTHON", testenv.Tool(t, "python3"), "WORKSPACE", workspace,
				"FAULT", test.fault, "RUNTIME", r.options.Runtime).Replace(faultyRuntime)
			r.options.Runtime = filepath.Join(t.TempDir(), "wrapper")
			must(t, os.WriteFile(r.options.Runtime, []byte(script), 0o755))

			session, err := plugin.New(plugin.Config{
				Backend: New(r.options), Image: r.image, StateDir: testenv.SharedDir(t),
				Policy: policy.Policy{
					Mode: policy.WorkspaceWrite, Workspace: workspace, Hide: []string{secret}, Read: []string{hooks},
				},
			})
			must(t, err)
			defer session.Close()
			_, err = session.Call(t.Context(), plugin.Call{Tool: "python", Arguments: []byte(`{"code": "pass"}`)})
			if test.refusal == "" {
				must(t, err)
			} else if err == nil || !strings.Contains(err.Error(), test.refusal) {
				t.Fatalf("got %v, want a refusal with %q", err, test.refusal)
			}
		})
	}
}
