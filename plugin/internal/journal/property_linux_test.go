package journal

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A monkey does random things to a workspace, most of which fail, and announces each as a guest would.
type monkey struct {
	*fixture
	random   *rand.Rand
	recorder *Recorder
}

// somePath returns a path with no link on the way to it.
func (m *monkey) somePath() string {
	names := []string{"a", "b", "c", "a b\n%41\xff"}
	path := filepath.Join(m.workspace, names[m.random.IntN(len(names))])
	for m.random.IntN(3) > 0 {
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			break
		}
		path = filepath.Join(path, names[m.random.IntN(len(names))])
	}
	return path
}

func (m *monkey) act() {
	path, other := m.somePath(), m.somePath()
	info, err := os.Lstat(path)
	isLink := err == nil && info.Mode().Type() == fs.ModeSymlink
	announce := func(path string) { m.recorder.Changing(m.Context(), path) }
	switch choice := m.random.IntN(12); {
	case choice < 3 && !isLink:
		announce(path)
		_ = os.WriteFile(path, fmt.Append(nil, m.random.IntN(3)), 0o644)
	case choice < 6:
		announce(path)
		_ = os.Mkdir(path, 0o755)
	case choice == 6:
		announce(path)
		_ = os.Remove(path)
	case choice < 9:
		m.recorder.Moving(m.Context(), path)
		m.recorder.Moving(m.Context(), other)
		_ = os.Rename(path, other)
	case choice == 9:
		announce(path)
		_ = os.Symlink(filepath.Base(other), path)
	case choice == 10 && !isLink:
		announce(path)
		_ = os.Chmod(path, []fs.FileMode{0o700, 0o755, 0o750 | fs.ModeSetgid}[m.random.IntN(3)])
	case !isLink:
		announce(path)
		_ = os.Chtimes(path, time.Time{}, time.Unix(m.random.Int64N(1e9), 0))
	}
}

func (m *monkey) run(steps int) Run {
	m.recorder = m.begin()
	for range steps {
		m.act()
		if m.random.IntN(4) == 0 {
			m.recorder.Resting(m.Context(), nil)
		}
	}
	return m.recorder.Finish()
}

// expectListed compares a run's changes with what two walks of the disk say.
func (m *monkey) expectListed(run Run, before, after testenv.Tree) {
	m.Helper()
	got := map[string]string{}
	for _, change := range run.Changes() {
		got[change.Path] = change.Operation
	}
	if want := before.ChangesTo(after); !maps.Equal(got, want) {
		m.Fatalf("the changes are\n%q, want\n%q", got, want)
	}
}

func TestRandomRunsAreListedAndUndone(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &monkey{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 0))}
			m.run(40)
			var runs []Run
			trees := []testenv.Tree{m.snapshot()}
			for i := range 3 {
				runs, trees = append(runs, m.run(25)), append(trees, m.snapshot())
				m.expectListed(runs[i], trees[i], trees[i+1])
			}
			var last Undone
			for i, run := range slices.Backward(runs) {
				last = m.mustUndo(run.ID)
				m.expectTree(trees[i])
				m.expectListed(last.Run, trees[i+1], trees[i])
			}
			m.mustUndo(last.ID)
			m.expectTree(trees[1])
		})
	}
}

func TestRandomInterruptedRunsAreUndone(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &monkey{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 1))}
			m.run(40)
			before := m.snapshot()
			m.recorder = m.begin()
			for range 25 {
				m.act()
			}
			_, err := m.recorder.store.logFile.WriteString(`{"entry":{"pa`)
			m.must(err)
			m.recorder.store.release()
			m.mustUndo(m.recorder.run.ID)
			m.expectTree(before)
		})
	}
}
