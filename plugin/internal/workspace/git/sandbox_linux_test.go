package git_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

func TestRandomWorkspacesInRealSandboxes(t *testing.T) {
	if info, err := native.New(native.Options{}).Check(t.Context(), ""); err != nil || !info.Guarantees.Mounts {
		testenv.Absent(t, "native sandboxes have no mounts of their own here: %v", err)
	}
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			git.PlayRandomWorkspace(t, 100+seed, func(workspace, hidden string) func(string) string {
				config := plugin.Config{
					Backend:  native.New(native.Options{}),
					StateDir: t.TempDir(),
					Policy:   policy.Policy{Workspace: workspace, Mode: policy.WorkspaceWrite, Hide: []string{hidden}},
				}
				return func(script string) string { return runScript(t, config, script) }
			})
		})
	}
}

// runScript closes its session, so that the last sweep is over when it returns.
func runScript(t *testing.T, config plugin.Config, script string) string {
	t.Helper()
	session, err := plugin.New(config)
	if err != nil {
		t.Fatal(err)
	}
	defer session.Close()
	code := fmt.Sprintf(`import subprocess
subprocess.run(["sh", "-c", %q], check=True, capture_output=True)
print("finished")`, script)
	arguments, _ := json.Marshal(map[string]string{"code": code})
	result, err := session.Call(t.Context(), plugin.Call{Tool: "python", Arguments: arguments})
	if err != nil || !strings.HasPrefix(result.Text, "finished\n") {
		t.Fatalf("%v: %+v\n%s", err, result, script)
	}
	return result.Text
}
