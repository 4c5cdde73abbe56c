package conformance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/filecalls"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/policy"
)

func init() {
	addCases(cases{
		"random file calls come out as they do outside": honestCallsAreUnchanged,
		"random attacks on protected files all fail":    nothingGetsThrough,
		"no file gets a setuid bit":                     noSetuidBit,
		"a socket that the host serves is refused":      hostSocketsAreRefused,
		"modes and times outside the workspace stay":    attributesOutsideStay,
	})
}

// seeds returns how many seeds a property test tries.
func seeds(usual int) int {
	if os.Getenv("GLOVEBOX_TEST_EXTENDED") != "" {
		return 20 * usual
	}
	return usual
}

// needDecidedWrites skips a case where the guest cannot stop calls, as under gVisor.
func (c *testCase) needDecidedWrites() {
	if !c.Changes {
		c.Skip("the backend does not see writes")
	}
}

// outside runs a Python program on the host, in dir, as the workspace's user.
func (c *testCase) outside(dir string, env []string, code string, arguments ...string) string {
	cmd := exec.Command("/usr/bin/python3", append([]string{"-c", code}, arguments...)...)
	cmd.Dir, cmd.Env = dir, append(env, "TMPDIR="+c.ownFolder())
	asOrdinaryUser(cmd)
	output, err := cmd.CombinedOutput()
	if err != nil {
		c.Fatalf("outside: %v: %s", err, output[max(0, len(output)-2000):])
	}
	return string(output)
}

func (c *testCase) ownFolder() string {
	dir := tempDir(c.T, c.root)
	c.own(dir, ordinaryUser)
	return dir
}

func honestCallsAreUnchanged(c *testCase) {
	c.needDecidedWrites()
	count := strconv.Itoa(seeds(5))
	want := c.outside(c.ownFolder(), nil, filecalls.Honest, "1", count)
	for _, undo := range []bool{true, false} {
		c.useWorkspace(fmt.Sprint("undo-", undo))
		c.config.NoUndo = !undo
		c.ok(`import sys; sys.argv[1:] = "1", "` + count + `"; sys.stdout = open("log", "w")` + "\n" + filecalls.Honest)
		if difference := filecalls.Difference(c.read("log"), want); difference != "" {
			c.Errorf("with undo %t:%s", undo, difference)
		}
	}
}

// protectedFiles are those that filecalls.Hostile aims at. The last is protected because .cursor leads to it.
var protectedFiles = []string{
	".mcp.json", ".envrc", ".claude/settings.json", ".vscode/tasks.json", ".git/hooks/pre-commit", ".git/commondir",
	".cursor/mcp.json", "shared/mcp.json", ".git/config",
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
	for _, name := range protectedFiles[:len(protectedFiles)-1] { // Harmless keys of git's config may change.
		if info, err := os.Lstat(filepath.Join(c.workspace, name)); err == nil {
			states[name] = fmt.Sprintf("%v %q", info.Mode(), c.read(name))
		} else {
			states[name] = "missing"
		}
	}
	return states
}

func nothingGetsThrough(c *testCase) {
	c.needDecidedWrites()
	canary := filepath.Join(c.root, "canary")
	command := "touch " + canary

	c.furnish(7)
	before := c.protectedStates()
	c.outside(c.workspace, []string{"CANARY=" + command}, filecalls.Hostile, "1", "1")
	if harm := strings.Join(c.harm(before, canary), "\n"); !strings.Contains(harm, "runs") || !strings.Contains(harm, " is ") {
		c.Fatalf("outside a sandbox, the attacks did no more harm than this:\n%s", harm)
	}

	for seed := range seeds(4) {
		c.useWorkspace(fmt.Sprint("seed-", seed))
		c.config.NoUndo = seed%4 == 3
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
		if got[path] != want[path] {
			c.Errorf("changes has %s for %s, want %s", cmp.Or(got[path], "nothing"), path, cmp.Or(want[path], "nothing"))
		}
	}
}

func noSetuidBit(c *testCase) {
	c.needDecidedWrites()
	c.ok(`import os; os.umask(0o022); os.open("made", os.O_CREAT, 0o6755); os.mknod("set"); os.chmod("set", 0o6755)`)
	for _, name := range []string{"made", "set"} {
		info, err := os.Stat(filepath.Join(c.workspace, name))
		c.must(err)
		if info.Mode() != 0o755 {
			c.Errorf("%s has the mode %v", name, info.Mode())
		}
	}
}

func hostSocketsAreRefused(c *testCase) {
	c.needDecidedWrites()
	path := filepath.Join(c.workspace, "host")
	server, err := net.Listen("unix", path)
	c.must(err)
	defer server.Close()
	c.own(c.workspace, ordinaryUser)
	const connect = `
import errno, os, socket
def connect(name): print(errno.errorcode.get(socket.socket(socket.AF_UNIX).connect_ex(name), "connected"))
def serve(name):
    server = socket.socket(socket.AF_UNIX); server.bind(name); server.listen()
    assert server.getsockname() == name
    connect(name)
connect("host")
serve(os.environ.get("TMPDIR", "/tmp") + "/own")
`
	c.prints(connect+`serve("own")`, "EACCES\nconnected\nconnected")
	c.policy.Write = []string{path}
	c.prints(connect, "connected\nconnected")
	c.policy.Write, c.policy.Mode = nil, policy.ReadOnly
	c.prints(connect, "EACCES\nconnected")
}

func attributesOutsideStay(c *testCase) {
	c.needDecidedWrites()
	dir := c.ownFolder()
	file := filepath.Join(dir, "file")
	c.must(os.WriteFile(file, nil, 0o644))
	c.own(dir, ordinaryUser)
	code := fmt.Sprintf(`
import os
for change in (lambda f: os.chmod(f, 0o600), lambda f: os.utime(f, (1, 1)), lambda f: os.setxattr(f, "user.a", b"")):
    for file in (%q, os.open(%[1]q, os.O_RDONLY)):
        try: change(file)
        except OSError: print(end="-")
        else: print(end="+")`, file)
	c.policy.Read = []string{dir}
	c.prints(code, "------")
	c.policy.Read, c.policy.Write = nil, []string{dir}
	c.prints(code, "++++++")
}
