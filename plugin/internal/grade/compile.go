package grade

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

const (
	compileTime = time.Minute
	// maxBuilds bounds the bytes of the programs that a session remembers.
	maxBuilds = 64 << 20
)

// A build is what came of compiling.
type build struct {
	// outcome has the compiler's messages in Stderr.
	outcome result.Case
	ending  result.Ending
	files   map[string][]byte
}

func (b build) failed() bool { return b.outcome.Verdict != "" && b.outcome.Verdict != result.Passed }

// Builds caches what a session has compiled, since a checker comes with every submission, and some clients send a
// submission once for each case. The zero value is ready for use.
type Builds struct {
	mu    sync.Mutex
	byKey map[[sha256.Size]byte]*cachedBuild
	size  atomic.Int64
}

type cachedBuild struct {
	// lock is held by whoever is compiling, or reading build.
	lock  chan struct{}
	build *build
}

// find returns a program's entry. A full cache starts afresh, which costs each checker one more compilation.
func (b *Builds) find(key [sha256.Size]byte) *cachedBuild {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byKey[key] == nil {
		const overhead = 64 << 10 // It covers the compiler's messages.
		if b.size.Add(overhead) > maxBuilds || b.byKey == nil {
			b.byKey = map[[sha256.Size]byte]*cachedBuild{}
			b.size.Store(overhead)
		}
		b.byKey[key] = &cachedBuild{lock: make(chan struct{}, 1)}
	}
	return b.byKey[key]
}

// compile returns the source with what its compiler has made, if it has one. A timeout of zero is the usual one.
func (g *grader) compile(ctx context.Context, s source, timeout time.Duration) (source, build, error) {
	if len(s.language.Compile) == 0 {
		return s, build{}, nil
	}
	p := Program{Argv: s.expand(s.language.Compile, g.settings.Memory), Timeout: timeout, MaxOutput: maxOutput}
	p.Files, p.CollectNew, p.CPU = s.files, true, compileTime
	if timeout == 0 {
		p.Timeout = wallClockFactor * compileTime
	}
	hash := sha256.New()
	fmt.Fprintf(hash, "%q", p.Argv)
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		fmt.Fprintf(hash, "%q%x", name, sha256.Sum256(s.files[name]))
	}
	entry := g.settings.Builds.find([sha256.Size]byte(hash.Sum(nil)))
	select {
	case entry.lock <- struct{}{}:
		defer func() { <-entry.lock }()
	case <-ctx.Done():
		return s, build{}, ctx.Err()
	}
	built := entry.build
	if built == nil {
		fresh, err := g.runCompiler(ctx, p)
		if err != nil {
			return s, build{}, err
		}
		// A limit may have been met only for the machine's load.
		if built = &fresh; fresh.outcome.ExitCode != nil {
			entry.build = built
			for _, content := range built.files {
				g.settings.Builds.size.Add(int64(len(content)))
			}
		}
	}
	s.files = maps.Clone(s.files)
	maps.Copy(s.files, built.files)
	return s, *built, nil
}

func (g *grader) runCompiler(ctx context.Context, p Program) (build, error) {
	leave, err := g.host.Admit(ctx)
	if err != nil {
		return build{}, err
	}
	defer leave()
	capture := g.host.NewCapture()
	defer capture.Close()
	p.Stdout, p.Stderr = capture.Stderr, capture.Stderr
	end, err := runAlone(ctx, g.host, p)
	if err != nil {
		return build{}, err
	}
	if err := missingCommand(end, p); err != nil {
		return build{}, err
	}
	outcome := caseOf(end)
	_, outcome.Stderr = capture.Take(result.OutputBudget, true)
	isLost := func(note string) bool { return strings.Contains(note, "was not collected") }
	if outcome.Verdict == result.Passed && slices.ContainsFunc(end.Notes, isLost) {
		outcome.Verdict = result.OutputLimitHit
	}
	return build{outcome, end.Ending, end.Collected}, nil
}

// messages returns what the compiler said, and why it was stopped if it was.
func (b build) messages() string {
	if b.failed() && (b.outcome.Verdict != result.CaseFailed || b.outcome.Stderr.Text == "") {
		return b.outcome.Stderr.Marked() + result.Marker("the compiler: %s", b.outcome.Summary()) + "\n"
	}
	return b.outcome.Stderr.Marked()
}

// missingCommand tells a tool that the machine lacks from a file that the submission does.
func missingCommand(end Ended, p Program) error {
	if len(p.Argv) == 0 || end.NotFound != p.Argv[0] || strings.HasPrefix(end.NotFound, "./") {
		return nil
	}
	return refusal.Unavailable.Errorf("the sandbox has no %s; install it, or use an --image that has it",
		inert.Line(end.NotFound))
}
