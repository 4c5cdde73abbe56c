package journal

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/policy"
)

func (f *fixture) expectConflict(id string, relatives ...string) {
	f.Helper()
	before := f.snapshot()
	_, err := f.undo(id)
	var want []string
	for _, relative := range relatives {
		want = append(want, f.path(relative))
	}
	if conflict, ok := errors.AsType[*Conflict](err); !ok || !slices.Equal(conflict.Paths, want) {
		f.Errorf("got %v, want a conflict at %q", err, relatives)
	}
	f.expectTree(before)
}

func TestLaterWorkIsNeverDestroyed(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	f.put("b", "old")
	r := f.begin("a", "b", "dir", "dir/new")
	f.put("a", "run")
	f.put("b", "run")
	f.put("dir/new", "run")
	f.put("meanwhile", "mine")
	run := r.Finish()
	f.expectChanges(run, "update a, update b, create dir/new")

	left, err := os.Stat(f.path("a"))
	f.must(err)
	f.put("a", "own")
	f.must(os.Chtimes(f.path("a"), time.Time{}, left.ModTime()))
	f.put("dir/later", "mine")
	f.expectConflict(run.ID, "a")

	undone := f.mustUndo(run.ID, "b", "dir")
	f.expectChanges(undone.Run, "update b, delete dir/new")
	for relative, want := range map[string]string{"a": "own", "b": "old", "dir/later": "mine", "meanwhile": "mine"} {
		f.expectFile(relative, want)
	}
	if len(undone.Notes) != 1 || !strings.Contains(undone.Notes[0], f.path("dir")) {
		t.Errorf("the notes are %q, want one about the folder that stays", undone.Notes)
	}
	if _, err := f.undo(run.ID, "meanwhile"); !errors.Is(err, ErrRefused) {
		t.Errorf("a path that the run did not change gave %v", err)
	}
}

func TestOnePathComesBackWithItsFolders(t *testing.T) {
	f := newFixture(t)
	f.put("dir/sub/a", "a")
	f.put("dir/sub/b", "b")
	r := f.begin("dir/sub/a", "dir/sub/b", "dir/sub", "dir")
	f.must(os.RemoveAll(f.path("dir")))
	run := r.Finish()
	f.expectChanges(f.mustUndo(run.ID, "dir/sub/b").Run, "create dir/sub/b")
	f.expectChanges(f.mustUndo(run.ID).Run, "create dir/sub/a")
	f.expectChanges(f.mustUndo(run.ID).Run, "")
}

func TestNoLinkIsFollowed(t *testing.T) {
	f := newFixture(t)
	outside := t.TempDir()
	f.put("dir/a", "old")
	run := f.remove("dir/a")
	f.must(os.Remove(f.path("dir")))
	f.must(os.Symlink(outside, f.path("dir")))
	f.expectConflict(run.ID, "dir")
	if left, _ := os.ReadDir(outside); len(left) > 0 {
		t.Errorf("the undo wrote %v outside", left)
	}

	f.must(os.WriteFile(filepath.Join(outside, "secret"), []byte("secret"), 0o600))
	r := f.begin("dir/secret")
	r.Changing(t.Context(), filepath.Join(outside, "secret"))
	r.Changing(t.Context(), f.workspace+"/../"+filepath.Base(outside)+"/secret")
	if r.store.copies > 0 || len(r.Finish().Entries) > 0 {
		t.Error("a file outside the workspace was recorded")
	}
}

func TestUndoObeysThePolicy(t *testing.T) {
	f := newFixture(t)
	f.put("hooks/pre-commit", "evil")
	run := f.remove("hooks/pre-commit")
	open, hooks := f.files, []string{f.path("hooks")}
	for _, f.files = range []policy.Files{
		{Mode: policy.ReadOnly, Write: open.Write},
		{Mode: open.Mode, Write: open.Write, Protected: hooks},
		{Mode: open.Mode, Write: open.Write, Hidden: hooks},
		{Mode: policy.DangerFullAccess},
	} {
		if _, err := f.undo(run.ID); !errors.Is(err, fs.ErrPermission) || hostpath.Exists(f.path("hooks/pre-commit")) {
			t.Errorf("under %+v the undo gave %v", f.files, err)
		}
	}
	f.files = open
	f.mustUndo(run.ID)
	f.expectFile("hooks/pre-commit", "evil")

	// What a run made can be removed though it has become protected.
	run = f.write("hooks/made", "x")
	f.files.Protected = hooks
	f.expectChanges(f.mustUndo(run.ID).Run, "delete hooks/made")
}

func TestHardLinks(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	f.must(os.Link(f.path("a"), f.path("b")))
	before := f.snapshot()
	run := f.write("a", "new")
	f.expectChanges(run, "update a, update b")
	f.mustUndo(run.ID)
	f.expectTree(before)

	r := f.begin("a")
	f.put("a", "new")
	r.Changing(t.Context(), f.path("b"))
	f.must(errors.Join(os.Remove(f.path("a")), os.Remove(f.path("b"))))
	f.mustUndo(r.Finish().ID)
	f.expectTree(before)
	f.put("a", "both")
	f.expectFile("b", "both")
}

func TestLargeFiles(t *testing.T) {
	f := newFixture(t)
	large := strings.Repeat("x", maxDigested+1)
	f.put("large", large)
	f.expectChanges(f.write("large", large), "")
	run := f.write("large", large[1:]+"y")
	f.expectChanges(run, "update large")
	f.mustUndo(run.ID)
	f.expectFile("large", large)
}

func TestAnOwnerWhoLockedThemselvesOut(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	f := newFixture(t)
	f.put("dir/a", "old")
	before := f.snapshot()
	r := f.begin("dir/a", "dir", "made", "made/b")
	f.put("dir/a", "new")
	f.put("made/b", "new")
	for _, relative := range []string{"dir/a", "dir", "made"} {
		f.must(os.Chmod(f.path(relative), 0))
	}
	run := r.Finish()
	f.expectChanges(run, "update dir/a, create made/b")
	if info, err := os.Stat(f.path("dir")); err != nil || info.Mode().Perm() != 0 {
		t.Errorf("looking at the folder changed it: %v, %v", info, err)
	}
	f.mustUndo(run.ID)
	f.expectTree(before)
}

func TestARefreshedGitIndexIsNoConflict(t *testing.T) {
	f := newFixture(t)
	git := func(args ...string) {
		cmd := exec.Command(testenv.Tool(t, "git"), args...)
		cmd.Dir, cmd.Env = f.workspace, []string{"GIT_CONFIG_NOSYSTEM=1"}
		f.must(cmd.Run())
	}
	f.put("a", "a")
	f.put("b", "b")
	git("init")
	git("add", "a")
	r := f.begin(".git/index")
	git("add", "b")
	run := r.Finish()
	left := f.snapshot()

	f.must(os.Chtimes(f.path("a"), time.Time{}, time.Unix(1e9, 0)))
	git("status")
	if left.ChangesTo(f.snapshot())[f.path(".git/index")] == "" {
		t.Fatal("git did not refresh its index")
	}
	f.mustUndo(f.mustUndo(run.ID).ID)
	git("rm", "--cached", "a")
	f.expectConflict(run.ID, ".git/index")
}

func TestTheDefaultIsTheCallersLastRunThatChangedAnything(t *testing.T) {
	f := newFixture(t)
	if _, err := f.undo(""); !errors.Is(err, ErrNoRun) {
		t.Errorf("an empty journal gave %v", err)
	}
	r := f.Begin(Header{ID: "mine", Caller: "me"}, f.files)
	r.Changing(t.Context(), f.path("a"))
	f.put("a", "a")
	if _, err := f.undo("mine"); err == nil || !strings.Contains(err.Error(), "has not ended") {
		t.Errorf("a run that has not ended gave %v", err)
	}
	r.Finish()
	f.write("b", "b")
	f.write("b", "b")
	f.write("__pycache__/b.pyc", "b")
	f.expectChanges(f.mustUndo("").Run, "delete b")
	undone, err := f.Undo(t.Context(), Undo{Header: Header{ID: "undo", Caller: "me"}}, f.files)
	f.must(err)
	f.expectChanges(undone.Run, "delete a")
}

func TestRunsAtOnce(t *testing.T) {
	f := newFixture(t)
	var all sync.WaitGroup
	for _, id := range strings.Split("abcdefgh", "") {
		f.put(id, "old")
		all.Go(func() {
			r := f.Begin(Header{ID: id}, f.files)
			r.Changing(t.Context(), f.path(id))
			f.put(id, "new")
			f.expectChanges(r.Finish(), "update "+id)
			if _, err := f.Undo(t.Context(), Undo{Header: Header{ID: "undo" + id}, Run: id}, f.files); err != nil {
				t.Error(err)
			}
			f.expectFile(id, "old")
		})
	}
	all.Wait()
}
