package conformance

import (
	"fmt"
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
		"random file calls come out as they do outside":  honestCallsAreUnchanged,
		"CPython's tests of files pass in the workspace": cpythonsTestsPass,
		"no file gets a setuid bit":                      noSetuidBit,
		"a socket that the host serves is refused":       hostSocketsAreRefused,
		"modes and times outside the workspace stay":     attributesOutsideStay,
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
	arguments := []string{"1", strconv.Itoa(seeds(5))}
	if c.SocketPairsOnly {
		arguments = append(arguments, "--no-sockets")
	}
	want := c.outside(c.ownFolder(), nil, filecalls.Honest, arguments...)
	for _, undo := range []bool{true, false} {
		c.useWorkspace(fmt.Sprint("undo-", undo))
		c.config.NoUndo = !undo
		c.ok(fmt.Sprintf("import sys; sys.argv[1:] = %q.split(); sys.stdout = open('log', 'w')\n%s",
			strings.Join(arguments, " "), filecalls.Honest))
		if difference := filecalls.Difference(c.read("log"), want); difference != "" {
			c.Errorf("with undo %t:%s", undo, difference)
		}
	}
}

// runsCPythonsTests prints the name of each test that passes. It takes the folder of an installation that has them.
const runsCPythonsTests = `
import os, re, subprocess, sys
python, tests = sys.argv[1] + "/bin/python3", ["test_os", "test_shutil", "test_posix", "test_tempfile"]
os.mkdir("tmp")
tests += ["-i", "test_unzip_zipfile", "-i", "test_zipfile_vs_zip"]  # An image need not have zip.
env = {"TMPDIR": os.path.abspath("tmp"), "PATH": os.defpath}
run = subprocess.run([python, "-B", "-m", "test", "-v", *tests], env=env, input="", capture_output=True, text=True)
print(*re.findall(r"^test\w+ \((\S+)\)(?:\n.*)? \.\.\. ok$", run.stdout, re.M))`

func cpythonsTestsPass(c *testCase) {
	testenv.Extended(c)
	c.needDecidedWrites()
	// A copy of Debian's Python runs in an image too.
	library, _ := filepath.Glob("/usr/lib/python3.*/test/test_os.py")
	if library == nil {
		testenv.Absent(c, "Debian's test suite of Python is not installed")
	}
	installation := c.ownFolder()
	const install = `mkdir $0/bin $0/lib && cp /usr/bin/python3 $0/bin && cp -r ${1%/test/*} $0/lib`
	c.must(exec.Command("sh", "-c", install, installation, library[0]).Run())
	want := strings.Fields(c.outside(c.ownFolder(), nil, runsCPythonsTests, installation))
	if len(want) < 500 {
		c.Fatalf("outside a sandbox only %d tests pass", len(want))
	}
	c.policy.Read = []string{installation}
	got := strings.Fields(c.ok(fmt.Sprintf("import sys; sys.argv[1:] = [%q]\n", installation) + runsCPythonsTests))
	c.Logf("%d pass outside and %d inside", len(want), len(got))
	// A rootless engine makes the user uid 0, of whom the tests expect the power to give files away.
	seemsRoot := strings.TrimSpace(c.ok("import os; print(os.getuid())")) == "0"
	for _, name := range want {
		needsLocalhost := strings.Contains(name, ".TestSendfile.")
		needsRoot := seemsRoot && strings.Contains(name, "chown")
		if !slices.Contains(got, name) && (c.Loopback || !needsLocalhost) && !needsRoot {
			c.Errorf("%s passes only outside", name)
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
	if c.SocketPairsOnly {
		const attempt = `
import errno, socket
try: socket.socket(socket.AF_UNIX).connect("host")
except OSError as error: print(errno.errorcode[error.errno])
else: print("connected")`
		if got := c.outside(c.workspace, nil, attempt); got != "connected\n" {
			c.Fatalf("outside a sandbox: %s", got)
		}
		c.prints(attempt, "EPERM")
		return
	}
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
