package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// seeds returns how many seeds a property gets.
func seeds(usual uint64) uint64 {
	_, _ = fmt.Sscan(os.Getenv("GLOVEBOX_TEST_SEEDS"), &usual)
	return usual
}

// A monkey does random things to a workspace, many of which fail. Each write is of a word that no other has.
type monkey struct {
	*fixture
	random *rand.Rand
	// links says that it makes hard links.
	links bool
	// authors says who wrote each word that nobody has set out to destroy. A developer's id is "".
	authors map[string]string
	words   int
	// foldersStay says that an undo has said that it left a folder, because another's work was in it.
	foldersStay bool
}

func forSeeds(t *testing.T, count uint64, test func(m *monkey)) {
	for seed := range seeds(count) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := &monkey{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 0)), authors: map[string]string{}}
			m.links = seed%2 == 1
			m.actAs(&program{f: m.fixture}, 40)
			test(m)
		})
	}
}

// somePath returns a path with no link on the way to it.
func (m *monkey) somePath() string {
	names := []string{"a", "b", "c", "d %41\xff"}
	path := names[m.random.IntN(len(names))]
	for m.random.IntN(3) > 0 {
		if info, err := os.Lstat(m.path(path)); err != nil || !info.IsDir() {
			break
		}
		path = filepath.Join(path, names[m.random.IntN(len(names))])
	}
	return path
}

func (m *monkey) word(author string) string {
	m.words++
	word := fmt.Sprintf("w%04d", m.words)
	m.authors[word] = author
	return word + " "
}

func (m *monkey) wordsIn(path string) []string {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := os.ReadFile(path)
	return strings.Fields(string(data))
}

// destroy notes that someone does not want what a file holds.
func (m *monkey) destroy(relative string) {
	for _, word := range m.wordsIn(m.path(relative)) {
		delete(m.authors, word)
	}
}

func (m *monkey) actAs(p *program, times int) {
	for range times {
		path, other := m.somePath(), m.somePath()
		info, err := os.Lstat(m.path(path))
		isLink := err == nil && info.Mode().Type() == fs.ModeSymlink
		choice := m.random.IntN(16)
		switch {
		case choice < 2:
			m.destroy(path)
			_ = p.writeWith(path, m.word(p.id), os.O_TRUNC)
		case choice < 5:
			_ = p.writeWith(path, m.word(p.id), os.O_APPEND)
		case choice < 7:
			_ = p.mkdir(path)
		case choice < 9:
			m.destroy(path)
			_ = p.remove(path)
		case choice < 11:
			m.destroy(other)
			_ = p.move(protocol.Rename, path, other)
		case choice == 11:
			_ = p.move(protocol.Exchange, path, other)
		case choice == 12 && m.links && !isLink:
			_ = p.move(protocol.Link, path, other)
		case choice == 13:
			_ = p.on(protocol.Symlink, path, func(path string) error { return os.Symlink(filepath.Base(other), path) })
		case choice == 14 && !isLink:
			_ = p.chmod(path, []fs.FileMode{0o700, 0o755, 0o750}[m.random.IntN(3)])
		case !isLink:
			_ = p.touch(path, time.Unix(m.random.Int64N(1e9), 0))
		}
	}
}

// expectListed compares the changes of some runs with what two walks of the disk say. A file that only went along
// with its folder is not read, so it may be listed as updated when it takes the place of its equal.
func (m *monkey) expectListed(runs Runs, before, after testenv.Tree) {
	m.Helper()
	got, want := map[string]string{}, before.ChangesTo(after)
	for change := range runs.Changes() {
		got[change.Path] = change.Operation
	}
	movedFolder := slices.ContainsFunc(runs, func(run Run) bool {
		return slices.ContainsFunc(run.Entries, func(e *entry) bool { return e.To != "" })
	})
	maps.DeleteFunc(got, func(path, operation string) bool {
		return movedFolder && operation == "update" && want[path] == ""
	})
	if !maps.Equal(got, want) {
		m.Fatalf("the changes are\n%q, want\n%q", got, want)
	}
}

func TestRandomRunsAreListedAndUndone(t *testing.T) {
	forSeeds(t, 30, func(m *monkey) {
		var runs Runs
		trees := []testenv.Tree{m.snapshot()}
		for i := range 3 {
			p := m.begin()
			m.actAs(p, 25)
			if i == 1 {
				p.endStep()
				m.actAs(p, 10)
			}
			trees = append(trees, m.snapshot())
			m.expectListed(p.Finish(), trees[i], trees[i+1])
			runs = append(runs, p.Finish()[0])
		}
		all, err := m.undoTo(runs[0].ID)
		m.must(err)
		m.expectTree(trees[0])
		m.expectListed(Runs{all.Run}, trees[3], trees[0])
		m.mustUndo(all.ID)
		m.expectTree(trees[3])
		var last string
		for i, run := range slices.Backward(runs) {
			last = m.mustUndo(run.runID())
			m.expectTree(trees[i])
		}
		m.mustUndo(last)
		m.expectTree(trees[1])
	})
}

func TestRandomInterruptedRunsAreUndone(t *testing.T) {
	forSeeds(t, 10, func(m *monkey) {
		before, p := m.snapshot(), m.begin()
		m.actAs(p, 25)
		p.tick()
		_, err := p.step.store.logFile.WriteString(`{"entry":{"pa`)
		m.must(err)
		p.kill()
		m.mustUndo(p.id)
		m.expectTree(before)
	})
}

// A writer is one run after another. It may have a file open.
type writer struct {
	*program
	held *os.File
}

// interleave lets writers take turns. Runs end, are killed, keep files open and meet a full journal.
func (m *monkey) interleave(writers []*writer, ended func(id string)) {
	end := func(w *writer, killed bool) {
		if w.held != nil {
			m.must(w.held.Close())
		}
		if killed {
			w.kill()
			m.history()
		} else {
			w.tellOfCloses()
			w.Finish()
		}
		m.Logf("%s ends, killed: %v", w.id, killed)
		w.held = nil
		ended(w.id)
	}
	for range 5 + m.random.IntN(1+m.random.IntN(60)) {
		w := writers[m.random.IntN(len(writers))]
		choice := m.random.IntN(20)
		switch {
		case w.Recorder == nil || choice > 6:
			m.actAs(w.program, 1)
		case choice < 2:
			end(w, choice == 0)
			if w.program = m.begin(); m.random.IntN(8) == 0 {
				w.step.store.copiedBytes = maxBytes - 10
			}
		case choice == 2:
			w.endStep()
		case w.held == nil:
			w.held, _ = w.open(m.somePath(), os.O_APPEND)
			m.Logf("%s holds that open", w.id)
		case choice < 6:
			m.Logf("%s writes to its open file", w.id)
			_, _ = w.held.WriteString(m.word(w.id))
		default:
			m.Logf("%s closes its file", w.id)
			m.must(w.held.Close())
			w.held = nil
		}
		for _, each := range writers {
			if each.Recorder != nil {
				each.tellOfCloses()
				each.tick()
				each.tick()
			}
		}
	}
	for _, w := range writers {
		if w.Recorder != nil {
			end(w, false)
		}
	}
}

// tryUndo reports whether a run was undone. Otherwise nothing may have been touched.
func (m *monkey) tryUndo(id string) bool {
	m.Helper()
	before := m.snapshot()
	undone, err := m.undo(id)
	m.foldersStay = m.foldersStay || len(undone.Notes) > 0
	m.Logf("undo %s: %v", id, err)
	if _, conflict := errors.AsType[*Conflict](err); conflict || errors.Is(err, ErrRefused) {
		before.Expect(m, m.workspace)
		return false
	} else if !errors.Is(err, ErrNoRun) {
		m.must(err)
	}
	return true
}

func (m *monkey) allWords() map[string]bool {
	words := map[string]bool{}
	for path := range m.snapshot() {
		for _, word := range m.wordsIn(path) {
			words[word] = true
		}
	}
	return words
}

func TestNoUndoCostsAnotherWritersWork(t *testing.T) {
	var done, refused int
	forSeeds(t, 40, func(m *monkey) {
		check := func(id string) {
			before := m.allWords()
			if !m.tryUndo(id) {
				refused++
				return
			}
			done++
			maps.DeleteFunc(m.authors, func(_, author string) bool { return author == id })
			after := m.allWords()
			for word, author := range m.authors {
				if before[word] && !after[word] {
					m.Fatalf("undoing %s lost %s, which %q wrote", id, word, author)
				}
			}
		}
		var ids []string
		m.interleave([]*writer{{program: m.begin()}, {program: m.begin()}, {program: &program{f: m.fixture}}},
			func(id string) { ids = append(ids, id) })
		m.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
		for _, id := range slices.Concat(ids, ids) {
			check(id)
		}
	})
	if done < 20 || refused < 20 {
		t.Errorf("%d undos were done and %d refused, which tests too little", done, refused)
	}
}

func TestUndoingEveryRunGivesTheOriginalOrIsRefused(t *testing.T) {
	var whole int
	forSeeds(t, 40, func(m *monkey) {
		original := m.snapshot()
		var ids []string
		m.interleave([]*writer{{program: m.begin()}, {program: m.begin()}}, func(id string) { ids = append(ids, id) })
		slices.Reverse(ids)
		for range 3 {
			ids = slices.DeleteFunc(ids, m.tryUndo)
		}
		if len(ids) > 0 {
			return
		}
		if whole++; !m.foldersStay {
			m.expectTree(original)
		} else if left := original.ChangesTo(m.snapshot()); len(left) > 0 {
			m.Errorf("these files differ: %q", left)
		}
	})
	if whole == 0 {
		t.Error("every history was refused, which tests too little")
	}
}
