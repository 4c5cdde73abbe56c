package conformance

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
)

func init() {
	addCases(cases{
		"two forks of one template share no state and no random numbers": forksAreApart,
		"what a program has left unfinished is finished as it exits":     exitFinishesEverything,
	})
}

// A countingForker counts the templates that its backend has started.
type countingForker struct {
	backend.Forker
	templates atomic.Int32
}

func (f *countingForker) Template(ctx context.Context, spec backend.Spec) (backend.Template, error) {
	template, err := f.Forker.Template(ctx, spec)
	if err == nil {
		f.templates.Add(1)
	}
	return template, err
}

// leaveTraces prints the hash seed's mark, two random numbers, and whether it finds what it then leaves.
const leaveTraces = `
import os, random, sys
numpy = sys.modules.get("numpy")
files = [os.path.join(folder, "trace") for folder in ("/tmp", "/dev/shm", os.environ["HOME"])]
found = hasattr(random, "trace") or "TRACE" in os.environ or any(map(os.path.exists, files))
print(hash("seed"), random.random(), numpy.random.rand() if numpy else os.urandom(8).hex(), found)
random.trace = os.environ["TRACE"] = "1"
for file in files:
    open(file, "w").close()`

func forksAreApart(c *testCase) {
	forker, canFork := c.backend.(backend.Forker)
	if !canFork || !c.Mounts {
		return
	}
	counting := &countingForker{Forker: forker}
	pool := backend.NewPool(counting, backend.PoolOptions{Size: 2, Fork: true})
	c.Cleanup(func() { c.must(pool.Close()) })
	c.config.Backend, c.config.Preload = pool, []string{"random"}
	if c.has["numpy"] {
		c.config.Preload = append(c.config.Preload, "numpy.random")
	}
	session := c.newSession()
	session.Warm(nil)
	c.await("the spares are starting", func() bool { return pool.Spares() == 2 })
	var printed [2][]string
	for i := range printed {
		r := c.callTool(session, "python", args{"code": leaveTraces})
		printed[i] = strings.Fields(r.Stdout.Text)
		c.expect(r, r.exited(0) && len(printed[i]) == 4 && printed[i][3] == "False", "no trace of another run")
	}
	first, second := printed[0], printed[1]
	if first[1] == second[1] || first[2] == second[2] {
		c.Fatalf("two runs drew the same random numbers: %v and %v", first, second)
	}
	// Where no template can start, the pool's ordinary spares have served.
	if forked := counting.templates.Load() > 0; forked != (first[0] == second[0]) {
		c.Fatalf("a template started: %v; but the hash seeds give %s and %s", forked, first[0], second[0])
	}
}

// unfinished leaves work that only a thread, an atexit handler, an extension's object and the C library know of.
const unfinished = `
import atexit, ctypes, logging, os, sqlite3, sys, threading
logging.basicConfig()
threading.Thread(target=lambda: threading.main_thread().join() or print("thread")).start()
atexit.register(print, "atexit")
database = sqlite3.connect("data")
database.executescript("pragma journal_mode=wal; create table t(x)")
assert os.path.exists("data-wal")
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
libc.fputs(b"C", ctypes.c_void_p(libc.fopen(b"by-c", b"w")))
sys.exit(3)`

// exitFinishesEverything matters to a fork, which skips most of Python's shutdown.
func exitFinishesEverything(c *testCase) {
	if _, canFork := c.backend.(backend.Forker); !canFork {
		return
	}
	r := c.run(unfinished)
	c.expect(r, r.exited(3) && r.Stdout.Text == "thread\natexit\n", "exit 3 after the thread and the handler")
	c.expect(r, r.Stderr.Text == "", "no complaint from a library's callbacks")
	c.expect(r, c.read("by-c") == "C" && c.read("data-wal") == "", "the C file flushed and the database closed")
	r = c.run(`import sys; sys.kept = open("by-python", "w"); sys.kept.write("Python")`)
	c.expect(r, r.exited(0) && c.read("by-python") == "Python", "the file flushed")
}
