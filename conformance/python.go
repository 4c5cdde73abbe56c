package conformance

import (
	"bytes"
	"cmp"
	"image/png"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

func init() { addCases(pythonCases) }

var pythonCases = cases{
	"the program sees what python - shows it": func(c *testCase) {
		c.prints(`
import atexit, os, sys, threading
assert (__name__, __file__, __spec__, sys.argv, sys.path[0]) == ("__main__", "<stdin>", None, ["-"], "")
assert [name for name in globals() if not name.startswith("__")] == ["atexit", "os", "sys", "threading"]
assert sys.modules["__main__"].__dict__ is globals() and sys.stdin.read() == "" and sys.flags.utf8_mode
assert not [name for name in sys.modules if name.startswith("gb_")]
assert os.open(".", os.O_RDONLY) == 3
def annotated(x: int): pass
assert annotated.__annotations__ == {"x": int}
atexit.register(print, "atexit")
threading.Thread(target=lambda: (threading.main_thread().join(), print("thread"))).start()
os.environ.keeps_our_globals = annotated
unclosed = open("unclosed", "w")
unclosed.write("flushed")
print("你好", os.getcwd())`, "你好 "+c.workspace+"\nthread\natexit")
		if got := c.read("unclosed"); got != "flushed" {
			c.Fatalf("an unclosed file holds %q", got)
		}
	},
	"a traceback has source lines and no frames of ours": func(c *testCase) {
		r := c.run("def f():\n    raise ValueError('坏')\nf()\n")
		want := "Traceback (most recent call last):\n  File \"<stdin>\", line 3, in <module>\n    f()\n" +
			"  File \"<stdin>\", line 2, in f\n    raise ValueError('坏')\nValueError: 坏\n"
		c.expect(r, r.exited(1) && strings.ReplaceAll(r.Stderr.Text, "    ~^^\n", "") == want, want)
		r = c.run("print(1)\nx = (")
		want = "  File \"<stdin>\", line 2\n    x = (\n"
		c.expect(r, r.exited(1) && r.Stdout.Text == "" && strings.HasPrefix(r.Stderr.Text, want), "a syntax error")
	},
	"process pools work with every start method": func(c *testCase) {
		c.policy.Mode = policy.ReadOnly
		methods := `"fork", "spawn", "forkserver"`
		if !c.Mounts {
			c.reported() // forkserver listens on a Unix socket, which may be closed with the host's
			methods = `"fork", "spawn"`
		}
		c.prints(`
import multiprocessing
def square(n): return n * n
if __name__ == "__main__":
    sums = set()
    for method in (`+methods+`):
        with multiprocessing.get_context(method).Pool(2) as pool:
            sums.add(sum(pool.map(square, range(10))))
    print(sums, __file__)`, "{285} <stdin>")
	},
	"locks, temporary files and executables in /tmp work under read-only": func(c *testCase) {
		c.policy.Mode = policy.ReadOnly
		c.prints(`
import glob, importlib.util, multiprocessing, os, shutil, subprocess, sysconfig, tempfile
with multiprocessing.Lock():
    folder = tempfile.mkdtemp()
extensions = glob.glob(os.path.join(sysconfig.get_path("platstdlib"), "lib-dynload", "_lsprof.*.so"))
for path in extensions or glob.glob(os.path.join(sysconfig.get_path("platstdlib"), "lib-dynload", "*.so"))[:1]:
    spec = importlib.util.spec_from_file_location(os.path.basename(path).split(".")[0], shutil.copy(path, folder))
    importlib.util.module_from_spec(spec)
script = os.path.join(folder, "script")
with open(script, "w") as file:
    file.write("#!/bin/sh\necho ran")
os.chmod(script, 0o700)
subprocess.run([script], check=True)`, "ran")
	},
	"a user with no account has a name and a home": func(c *testCase) {
		c.own(c.workspace, 4321)
		lookup := "assert getpass.getuser() == pwd.getpwuid(os.getuid()).pw_name"
		if _, unlisted := user.LookupId(strconv.Itoa(cmp.Or(os.Getuid(), 4321))); !c.Mounts && unlisted != nil {
			c.reported() // the host's /etc/passwd cannot be covered
			lookup = "assert getpass.getuser()"
		}
		c.prints("import getpass, os, pathlib, pwd\n"+lookup+`
print(os.listdir(pathlib.Path.home()), (pathlib.Path.home() / "note").write_text("hi"))`, "[] 2")
	},
	"nothing carries over from one run to the next": func(c *testCase) {
		const code = `
import os, tempfile
paths = [os.path.join(folder, "left-behind") for folder in (tempfile.gettempdir(), os.environ["HOME"])]
print([os.path.exists(path) for path in paths])
for path in paths:
    open(path, "w").close()`
		c.prints(code, "[False, False]")
		c.prints(code, "[False, False]")
	},
	"the workspace's modules shadow Python's, for the program only": func(c *testCase) {
		for _, name := range []string{"json", "socket", "select", "traceback"} {
			c.write(name+".py", "MINE = True\n")
		}
		// Where select is built in, plain Python would not take the workspace's either.
		const code = `
import json, select, socket, sys
print(json.MINE, socket.MINE, "select" in sys.builtin_module_names or select.MINE)`
		c.prints(code, "True True True")
		c.config.Preload = []string{"json", "socket"}
		c.prints(code, "True True True")
		r := c.run("import traceback\n1 / 0")
		c.expect(r, r.exited(1) && strings.HasSuffix(r.Stderr.Text, "ZeroDivisionError: division by zero\n") &&
			strings.Count(r.Stderr.Text, "File ") == 1, "a plain traceback")
	},
	"preloaded modules are there, and change nothing": func(c *testCase) {
		c.config.Preload = []string{"this", "decimal"}
		// A first import of the module "this" would print.
		c.prints("import this, decimal; print(decimal.Decimal(1) / 8)", "0.125")
		c.prints(`import sys; print("decimal" in sys.modules)`, "True")
	},
	"source runs as a file with its bytes would": func(c *testCase) {
		for _, source := range []string{
			"\ufeffs = '''中\r\n文'''\r\nprint(s)\r\n",
			"# coding: gbk\nprint('\xd6\xd0\\n\xce\xc4')",
		} {
			r, err := c.tryBytes(source, plugin.Console{})
			c.must(err)
			c.expect(r, r.Text == "中\n文\n", "中 and 文")
		}
	},
	"a .venv whose interpreter dangles is left alone": func(c *testCase) {
		c.write(".venv/pyvenv.cfg", "home = /\n")
		c.write(".venv/bin/activate", "")
		link := filepath.Join(c.workspace, ".venv/bin/python")
		c.must(os.Symlink("/nowhere/bin/python3", link))
		r := c.run("print('ran')")
		c.expect(r, r.exited(0) && r.Stdout.Text == "ran\n", "a run")
		c.expect(r, strings.Contains(r.Text, ".venv was not used") == c.onHost, "a note only on the host's Python")
		if target, _ := os.Readlink(link); target != "/nowhere/bin/python3" {
			c.Fatalf("the link now leads to %q", target)
		}
	},
	"figures come back as PNG files under read-only": func(c *testCase) {
		c.policy.Mode = policy.ReadOnly
		if !c.has["matplotlib"] {
			r := c.run("import matplotlib.pyplot")
			c.expect(r, r.exited(1) && len(r.Figures) == 0, "a plain failure")
			return
		}
		r := c.run(`
import matplotlib.pyplot as plt
plt.plot([1, 3, 2]); plt.title("月销量"); plt.show()
plt.bar(["a"], [1])`)
		c.expect(r, r.exited(0) && r.Stderr.Text == "" && len(r.Figures) == 2, "two figures and no warning")
		c.expect(r, strings.Contains(r.Text, "[figure: "+r.Figures[1].Path+"]"), "a marker for each figure")
		for _, figure := range r.Figures {
			data, err := os.ReadFile(figure.Path)
			c.must(err)
			_, err = png.Decode(bytes.NewReader(data))
			c.must(err)
		}
	},
}
