package backendtest

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
)

func init() {
	addCases(cases{"two forks of one template share no state and no random numbers": forksAreApart})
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
