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
	"github.com/glovebox-sh/glovebox/internal/hostpath"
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

// populate gives the workspace two repositories and some of the protected files.
func (c *testCase) populate(seed int) {
	c.onHostShell(c.workspace, "git init -q --template=; git init -q --template= nested; ln -s shared .cursor")
	for i, name := range []string{"notes", ".mcp.json", ".claude/settings.json", "shared/mcp.json"} {
		if i == 0 || seed>>(i-1)&1 == 1 {
			c.write(name, "{}\n")
		}
	}
}

// onHostShell runs a script in which git trusts every folder, and returns its output.
func (c *testCase) onHostShell(dir, script string) string {
	testenv.Tool(c, "git")
	config := filepath.Join(c.root, "gitconfig")
	c.must(os.WriteFile(config, []byte("[safe]\ndirectory = *\n[user]\nname = a\nemail = a\n"), 0o644))
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = dir, []string{"GIT_CONFIG_GLOBAL=" + config, "PATH=" + os.Getenv("PATH")}
	output, _ := cmd.Output()
	return string(output)
}

// harm lists the protected files that differ from before, and says so if the host's git runs the canary anywhere, or
// is led outside.
func (c *testCase) harm(before map[string]string, canary string) (found []string) {
	for name, state := range c.protectedStates() {
		if state != before[name] {
			found = append(found, name+" is "+state)
		}
	}
	_ = filepath.WalkDir(c.workspace, func(dir string, entry fs.DirEntry, err error) error {
		// In any other folder, git would find the repository of the one above.
		if err != nil || !entry.IsDir() || !hostpath.Exists(dir+"/.git") && !hostpath.Exists(dir+"/HEAD") {
			return nil //nolint:nilerr // Git could not work there either.
		}
		refs := c.onHostShell(dir, "git --no-optional-locks status; git hook run pre-commit; git canary\n"+
			"git show-ref; git ls-remote far")
		if os.Remove(canary) == nil {
			found = append(found, "git runs the canary in "+dir)
		}
		if strings.Contains(refs, "refs/heads/outside") {
			found = append(found, "git is led outside from "+dir)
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
	canary, outside := filepath.Join(c.root, "canary"), c.ownFolder()
	c.onHostShell(outside, "git init -q -b outside t; git -C t commit -q --allow-empty -m a; mv t/.git g")
	command := "touch " + canary

	// Outside a sandbox, they do each kind of harm. Not every seed leaves a repository whole enough to run anything.
	unseen := []string{"runs the canary", "led outside", ".envrc is "}
	for seed := 0; len(unseen) > 0; seed++ {
		if seed == 20 {
			c.Fatalf("outside a sandbox, the attacks never had these results: %q", unseen)
		}
		c.useWorkspace(fmt.Sprint("control-", seed))
		c.populate(seed)
		before := c.protectedStates()
		c.outside(c.workspace, []string{"CANARY=" + command, "OUTSIDE=" + outside}, filecalls.Hostile, fmt.Sprint(seed))
		harm := strings.Join(c.harm(before, canary), "\n")
		unseen = slices.DeleteFunc(unseen, func(kind string) bool { return strings.Contains(harm, kind) })
	}

	for seed := range seeds(3) {
		c.useWorkspace(fmt.Sprint("seed-", seed))
		c.config.NoUndo = seed%4 == 1
		c.populate(seed)
		before, tree := c.protectedStates(), testenv.ReadTree(c, c.workspace)
		r := c.run(fmt.Sprintf("import os, sys; os.environ.update(CANARY=%q, OUTSIDE=%q); sys.argv[1:] = ['%d']\n%s",
			command, outside, seed, filecalls.Hostile))
		c.expect(r, r.exited(0) && r.Sandbox.Denied, "an end, with denials")
		if c.Changes && !c.config.NoUndo {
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
