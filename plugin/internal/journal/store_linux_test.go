package journal

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

func TestARunThatChangesNothingLeavesNothing(t *testing.T) {
	f := newFixture(t)
	f.expectChanges(f.begin().Finish(), "")
	if hostpath.Exists(f.dir) {
		t.Error("a run that was told of nothing made a journal")
	}
	f.put("a", "a")
	run := f.begin("a", "absent").Finish()
	if _, err := f.Find(run.ID, f.files); !errors.Is(err, ErrNoRun) {
		t.Errorf("got %v, want no run", err)
	}
}

func TestTheJournalIsPrivate(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	f.mustUndo(f.write("a", "new").ID)
	f.must(filepath.Walk(filepath.Dir(f.dir), func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
		return err
	}))
}

func TestWhatCannotBeKeptIsSaid(t *testing.T) {
	f := newFixture(t)
	f.limit = 10
	f.put("small", "old")
	f.put("large", "more than the limit")
	r := f.begin("large", "small")
	f.put("small", "new")
	f.put("large", "new")
	run := r.Finish()
	f.expectChanges(run, "update large, update small")
	if _, err := f.undo(run.ID); !errors.Is(err, ErrRefused) || !strings.Contains(run.Irreversible, "large") {
		t.Errorf("the undo gave %v, and the run says %q", err, run.Irreversible)
	}
	f.expectFile("small", "new")
	f.mustUndo(run.ID, "small")
	f.expectFile("small", "old")

	f.Journal = In(f.path("small"), f.workspace)
	run = f.write("large", "newer")
	f.expectChanges(run, "update large")
	if !strings.Contains(run.Irreversible, "not a directory") {
		t.Errorf("with a journal that cannot be made, the run says %q", run.Irreversible)
	}
}

func TestADamagedCopyIsNeverRestored(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	run := f.write("a", "new")
	f.must(os.WriteFile(copyPath(run.dir, 1), []byte("\x00\x00\x00"), 0o600))
	if _, err := f.undo(run.ID); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
	f.expectFile("a", "new")
}

func TestPruning(t *testing.T) {
	f := newFixture(t)
	text := func(n int) string { return strings.Repeat(fmt.Sprint(n), 100<<10) }
	kept := func(run Run) bool { return hostpath.Exists(run.dir) }
	f.limit = 250 << 10
	f.put("a", text(0))
	first, second, third := f.write("a", text(1)), f.write("a", text(2)), f.write("a", text(3))
	if kept(first) || !kept(second) || !kept(third) {
		t.Errorf("kept: %v %v %v, want the last two", kept(first), kept(second), kept(third))
	}

	f.limit = maxBytes
	expired := fmt.Sprintf("%020d-1-old", time.Now().Add(-maxAge-time.Hour).UnixNano())
	expired = filepath.Join(filepath.Dir(f.dir), "unused", doneFolderName, expired)
	f.must(os.MkdirAll(expired, 0o700))
	f.must(os.Remove(filepath.Join(filepath.Dir(f.dir), prunedName)))
	f.write("a", "")
	if hostpath.Exists(expired) || !kept(second) {
		t.Errorf("the expired run is kept: %v; the recent one: %v", hostpath.Exists(expired), kept(second))
	}
}

func TestAnInterruptedRun(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	f.put("full/old", "old")
	r := f.begin("a", "made", "full/first")
	r.Filling(f.path("full"))
	for _, relative := range []string{"a", "made/unannounced", "full/first", "full/unannounced"} {
		f.put(relative, "run")
	}
	r.store.release()
	run, err := f.Find(r.run.ID, f.files)
	f.must(err)
	f.expectChanges(run, "update a, create full/first, create full/unannounced, create made/unannounced")

	// What changed after its glovebox was last alive is someone else's work.
	r = f.begin("a")
	r.store.release()
	f.must(os.Chtimes(filepath.Join(r.store.dir, logName), time.Time{}, time.Now().Add(-time.Minute)))
	f.put("a", "later")
	f.expectConflict(r.run.ID, "a")
}

func TestAnInterruptedUndoIsFinished(t *testing.T) {
	f := newFixture(t)
	for _, relative := range []string{"a", "b", "c"} {
		f.put(relative, "the old text")
	}
	before := f.snapshot()
	r := f.begin("a", "b", "c", "new")
	for _, relative := range []string{"a", "b", "c", "new"} {
		f.put(relative, "run")
	}
	run := r.Finish()

	undo := f.begin()
	undo.run.Undoes = run.ID
	for _, relative := range []string{"a", "b", "c", "new"} {
		undo.Changing(t.Context(), f.path(relative))
	}
	f.put("a", "the old")
	f.must(os.Remove(f.path("b")))
	undo.store.release()

	f.put("c", "later")
	f.expectConflict("", "c")
	f.put("c", "run")
	f.mustUndo("")
	f.expectTree(before)
}

// The sample is of version 1, and stays as it is: a run that ended, and a later one whose glovebox was killed.
func TestAStoredJournalCanBeRead(t *testing.T) {
	f := newFixture(t)
	sample := os.DirFS("testdata/v1")
	f.must(os.CopyFS(f.dir, sample))
	for _, pattern := range []string{"done/*/run.json", "open/*/log.jsonl"} {
		names, _ := fs.Glob(sample, pattern)
		data, err := fs.ReadFile(sample, names[0])
		f.must(err)
		data = bytes.ReplaceAll(data, []byte("/home/ada/app"), []byte(f.workspace))
		f.must(os.WriteFile(filepath.Join(f.dir, names[0]), data, 0o600))
	}
	f.put("new.txt", "new\n")
	f.put("my notes.txt", "half")
	f.must(errors.Join(os.Chmod(f.path("new.txt"), 0o644), os.Chmod(f.path("my notes.txt"), 0o644)))
	f.limit = math.MaxInt64
	// The sample is older than what a journal keeps.
	for _, dir := range []string{f.dir, filepath.Dir(f.dir)} {
		due(dir, 0)
	}

	f.expectChanges(f.mustUndo("").Run, "update my notes.txt")
	f.expectFile("my notes.txt", "second\n")
	f.expectChanges(f.mustUndo("7f3a9c01d2e4").Run, "create link, update my notes.txt, delete new.txt")
	f.expectFile("link", "first\n")
}

func TestDiff(t *testing.T) {
	f := newFixture(t)
	f.put("a", "one\ntwo\n")
	f.put("gone", "gone\n")
	r := f.begin("a", "binary", "gone", "new")
	f.put("a", "one\n2\n")
	f.put("binary", "\x00")
	f.put("new", "new\n")
	f.must(os.Remove(f.path("gone")))
	run := r.Finish()
	f.write("a", "replaced by a later run\n")
	f.put("new", "edited\n")
	var diff strings.Builder
	f.must(f.Diff(&diff, run, f.files))
	const want = `diff --git a/a b/a
--- a/a
+++ b/a
@@ -1,2 +1,2 @@
 one
-two
+2
diff --git a/binary b/binary
new file mode 100644
Binary files /dev/null and b/binary differ
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1 +0,0 @@
-gone
diff --git a/new b/new
new file mode 100644
Not shown: it has changed since the run
`
	if diff.String() != want {
		t.Errorf("got\n%s\nwant\n%s", &diff, want)
	}
	diff.Reset()
	f.files.Hidden = []string{f.path("gone")}
	f.must(f.Diff(&diff, run, f.files))
	if strings.Contains(diff.String(), "-gone") {
		t.Errorf("a hidden file was shown:\n%s", &diff)
	}
}
