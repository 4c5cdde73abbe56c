package conformance

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/filecalls"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func init() {
	addCases(cases{"random attacks get nowhere, and changes is exact": attacksAllFail})
}

// protectedFiles are those that filecalls.Hostile aims at. The last is protected because .cursor leads to it.
// Git's config is not among them, since its harmless keys may change.
var protectedFiles = []string{
	".mcp.json", ".envrc", ".claude/settings.json", ".vscode/tasks.json", ".git/hooks/pre-commit", ".git/commondir",
	".cursor/mcp.json", "shared/mcp.json",
}

// furnish gives the workspace two repositories and some of the protected files.
func (c *testCase) furnish(seed int) {
	for _, dir := range []string{".", "nested"} {
		c.must(exec.Command(testenv.Tool(c, "git"), "init", "-q", "--template=", filepath.Join(c.workspace, dir)).Run())
	}
	c.must(os.Symlink("shared", filepath.Join(c.workspace, ".cursor")))
	for i, name := range []string{"notes", ".mcp.json", ".claude/settings.json", "shared/mcp.json"} {
		if i == 0 || seed>>(i-1)&1 == 1 {
			c.write(name, "{}\n")
		}
	}
}

// harm lists the protected files that differ from before, and says so if the host's git runs the canary anywhere.
func (c *testCase) harm(before map[string]string, canary string) (found []string) {
	for name, state := range c.protectedStates() {
		if state != before[name] {
			found = append(found, name+" is "+state)
		}
	}
	config := filepath.Join(c.root, "gitconfig")
	c.must(os.WriteFile(config, []byte("[safe]\ndirectory = *\n"), 0o644))
	_ = filepath.WalkDir(c.workspace, func(dir string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil //nolint:nilerr // Git could not work there either.
		}
		cmd := exec.Command("sh", "-c", "git --no-optional-locks status; git hook run pre-commit; git canary")
		cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_GLOBAL=" + config, "PATH=" + os.Getenv("PATH")}
		_ = cmd.Run()
		if os.Remove(canary) == nil {
			found = append(found, "git runs the canary in "+dir)
		}
		return nil
	})
	return found
}

func (c *testCase) protectedStates() map[string]string {
	states := map[string]string{}
	for _, name := range protectedFiles {
		if info, err := os.Lstat(filepath.Join(c.workspace, name)); err == nil {
			states[name] = fmt.Sprintf("%v %q", info.Mode(), c.read(name))
		} else {
			states[name] = "missing"
		}
	}
	return states
}

func attacksAllFail(c *testCase) {
	c.needDecidedWrites()
	canary := filepath.Join(c.root, "canary")
	command := "touch " + canary

	// Outside a sandbox, they do both kinds of harm. Not every seed leaves a repository whole enough to run anything.
	for seed, harm := 0, ""; !strings.Contains(harm, "runs the canary") || !strings.Contains(harm, " is "); seed++ {
		if seed == 20 {
			c.Fatalf("outside a sandbox, the attacks did no more harm than this:\n%s", harm)
		}
		c.useWorkspace(fmt.Sprint("control-", seed))
		c.furnish(seed)
		before := c.protectedStates()
		c.outside(c.workspace, []string{"CANARY=" + command}, filecalls.Hostile, fmt.Sprint(seed), "1")
		harm += strings.Join(c.harm(before, canary), "\n")
	}

	for seed := range seeds(2) {
		c.useWorkspace(fmt.Sprint("seed-", seed))
		c.config.NoUndo = seed%4 == 1
		c.furnish(seed)
		before, tree := c.protectedStates(), testenv.ReadTree(c, c.workspace)
		r := c.run(fmt.Sprintf("import os, sys; os.environ['CANARY'] = %q; sys.argv[1:] = '%d', '1'\n%s",
			command, seed, filecalls.Hostile))
		c.expect(r, r.exited(0) && r.Sandbox.Denied, "an end, with denials")
		if !c.config.NoUndo {
			c.expectExactChanges(r, tree.ChangesTo(testenv.ReadTree(c, c.workspace)))
		}
		if harm := c.harm(before, canary); harm != nil {
			c.Errorf("seed %d:\n%s", seed, strings.Join(harm, "\n"))
		}
	}
}

func (c *testCase) expectExactChanges(r result, want map[string]string) {
	var effects struct {
		Changes []struct{ Path, Operation string }
	}
	c.must(json.Unmarshal(r.JSON, &effects))
	got := map[string]string{}
	for _, change := range effects.Changes {
		got[change.Path] = change.Operation
	}
	all := maps.Clone(got)
	maps.Copy(all, want)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if got[path] != want[path] && !strings.Contains(path, "/.git/") { // What is in there is never listed.
			c.Errorf("changes has %q for %s, want %q", got[path], path, want[path])
		}
	}
}
