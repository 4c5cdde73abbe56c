package journal

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestARunThatChangesNothingLeavesNothing(t *testing.T) {
	f := newFixture(t)
	f.put("a", "a")
	f.run(func(p *program) { f.must(p.chmod("a", 0o644)) })
	if hostpath.Exists(f.dir) {
		t.Error("a run that changed nothing made a journal")
	}
	run := f.run(func(p *program) {
		p.append("a", "")
		_ = p.remove("absent")
	})
	if _, _, err := f.history().Find(run, false); !errors.Is(err, ErrNoRun) {
		t.Errorf("got %v, want no run", err)
	}
}

func TestTheJournalIsPrivate(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	f.mustUndo(f.write("a", "new"))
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
	run := f.run(func(p *program) {
		p.write("large", "new")
		p.write("small", "new")
	})
	f.expectChanges(run, "update large, update small")
	if _, err := f.undo(run); !errors.Is(err, ErrRefused) || !strings.Contains(f.find(run)[0].Irreversible, "large") {
		t.Errorf("the undo gave %v, and the run says %q", err, f.find(run)[0].Irreversible)
	}
	f.expectFile("small", "new")
	f.mustUndo(run, "small")
	f.expectFile("small", "old")

	f.Journal = In(f.path("small"), f.workspace)
	p := f.begin()
	p.write("large", "newer")
	if got := p.Finish()[0]; !got.ChangedAnything() || !strings.Contains(got.Irreversible, "not a directory") {
		t.Errorf("with a journal that cannot be made, the run says %q", got.Irreversible)
	}
}

func TestWhatIsDamagedIsNeverRestored(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	run := f.write("a", "new")
	dir := f.find(run)[0].dir
	f.must(os.WriteFile(copyPath(dir, 1), []byte("\x00\x00\x00"), 0o600))
	if _, err := f.undo(run); !errors.Is(err, ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
	data, err := os.ReadFile(filepath.Join(dir, runName))
	f.must(err)
	f.must(os.WriteFile(filepath.Join(dir, runName), data[:len(data)/2], 0o600))
	if _, err := f.undo(run); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("half a record gave %v", err)
	}
	f.expectFile("a", "new")
}

func TestPruning(t *testing.T) {
	f := newFixture(t)
	text := func(n int) string { return strings.Repeat(fmt.Sprint(n), 100<<10) }
	kept := func(id string) bool {
		_, _, err := f.history().Find(id, false)
		return err == nil
	}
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

func TestWhatNeedsNoCopyGetsNone(t *testing.T) {
	f := newFixture(t)
	text := strings.Repeat("x", 1<<20)
	for _, relative := range []string{"dir/a", "dir/sub/b", "moved", "touched", "removed"} {
		f.put(relative, text)
	}
	before := f.snapshot()
	removed, err := os.Stat(f.path("removed"))
	f.must(err)
	run := f.run(func(p *program) {
		p.rename("dir", "other")
		p.rename("moved", "there")
		f.must(errors.Join(p.touch("touched", time.Now()), p.chmod("touched", 0o600), p.remove("removed")))
	})
	f.expectChanges(run, "delete dir/a, delete dir/sub/b, delete moved, create other/a, create other/sub/b, "+
		"delete removed, create there, update touched")
	kept, err := os.Stat(copyPath(f.find(run)[0].dir, 1))
	if err != nil || !os.SameFile(removed, kept) || f.stored() > 1<<20+64<<10 || len(f.find(run)[0].Entries) != 4 {
		t.Errorf("the journal has %d bytes in %d entries (%v)", f.stored(), len(f.find(run)[0].Entries), err)
	}
	f.mustUndo(run)
	f.expectTree(before)
}

func TestARemovedFileThatCanStillBeWrittenIsCopied(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	theirs, err := os.OpenFile(f.path("a"), os.O_WRONLY, 0)
	f.must(err)
	run := f.remove("a")
	_, err = theirs.WriteString("new")
	f.must(errors.Join(err, theirs.Close()))
	f.mustUndo(run)
	f.expectFile("a", "old")

	f.mustUndo(f.run(func(p *program) {
		_ = p.on(protocol.Remove, "a", func(string) error { return syscall.EPERM })
		p.write("a", "new")
	}))
	f.expectFile("a", "old")
}

func TestLargeFilesCostTheirChangedBlocks(t *testing.T) {
	f := newFixture(t)
	large := strings.Repeat("x", maxDigested+1)
	f.put("db", large)
	if _, _, err := f.history().Find(f.write("db", large), false); err == nil && f.find("run001").ChangedAnything() {
		t.Error("writing the same contents is listed")
	}
	for _, at := range []int64{0, 5000, maxDigested + 9000} {
		f.run(func(p *program) { p.writeAt("db", "y", at) })
	}
	if f.stored() > 128<<10 {
		t.Errorf("three bytes took %d", f.stored())
	}
	for range 3 {
		f.mustUndo("")
	}
	f.expectFile("db", large)
}

func TestAFileThatStaysOpenIsCopiedOnce(t *testing.T) {
	f := newFixture(t)
	large := strings.Repeat("x", maxDigested+1)
	f.put("db", large)
	var db *os.File
	f.run(func(p *program) {
		var err error
		db, err = p.open("db", 0)
		f.must(err)
	})
	defer db.Close()
	snapshot := func() fs.FileInfo {
		paths, _ := filepath.Glob(filepath.Join(f.dir, snapshotFolderName, "*"))
		if len(paths) != 1 {
			t.Fatalf("the snapshots are %q", paths)
		}
		info, err := os.Stat(paths[0])
		f.must(err)
		return info
	}
	first := snapshot()
	for _, text := range []string{"", "1", "", "22"} {
		f.run(func(p *program) {
			held := protocol.Change{Op: protocol.Write, Path: f.path("db"), Held: true}
			f.must(p.call(held, func() error { return nil }))
			time.Sleep(clockLag)
			_, err := db.WriteAt([]byte(text), 4096)
			if f.must(err); text == "" && p.step.store.opened {
				t.Error("a run that only holds the file touched the disk")
			}
		})
	}
	if !os.SameFile(first, snapshot()) || f.stored() > 64<<10 {
		t.Errorf("the file was copied again, or its changes took %d bytes", f.stored())
	}
	f.mustUndo("")
	f.expectFile("db", large[:4096]+"1"+large[4097:])
	f.mustUndo("")
	f.expectFile("db", large)
}

func smallDisk(t *testing.T, size string) string {
	testenv.Root(t)
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size="+size); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return dir
}

func TestHolesStayHoles(t *testing.T) {
	f := fixtureIn(t, smallDisk(t, "2m"), smallDisk(t, "2m"))
	f.put("sparse", "start")
	f.must(os.Truncate(f.path("sparse"), 100<<20))
	expect := func() {
		t.Helper()
		if got := (&tree{roots: f.files.Write}).stat(f.path("sparse")); got.Size != 100<<20 || got.allocated > 4096 {
			t.Errorf("it has %d bytes, and takes %d", got.Size, got.allocated)
		}
	}
	f.mustUndo(f.run(func(p *program) { p.writeAt("sparse", "xy", 50<<20) }))
	expect()
	f.mustUndo(f.write("sparse", "cut"))
	expect()
	f.mustUndo(f.remove("sparse"))
	expect()
}

func TestAnUndoThatDoesNotFitTouchesNothing(t *testing.T) {
	f := fixtureIn(t, smallDisk(t, "1m"), t.TempDir())
	text := strings.Repeat("x", 300<<10)
	for _, relative := range []string{"a", "b", "small"} {
		f.put(relative, text)
	}
	before := f.snapshot()
	run := f.run(func(p *program) {
		f.must(p.remove("a"))
		p.write("b", "cut")
		p.writeAt("small", "y", 0)
	})
	for _, taken := range []int{600 << 10, 300 << 10} {
		f.put("filler", strings.Repeat("f", taken))
		full := f.snapshot()
		if _, err := f.undo(run); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("got %v, want no space", err)
		}
		f.expectTree(full)
	}
	f.must(os.Remove(f.path("filler")))
	f.mustUndo("")
	f.expectTree(before)
}

func TestARunThatMeetsAFullDiskIsNeverUndoneInPart(t *testing.T) {
	for _, during := range []bool{false, true} {
		state := smallDisk(t, "256k")
		f := fixtureIn(t, t.TempDir(), state)
		earlier, p := f.write("earlier", "run"), f.begin()
		if during {
			p.write("first", "run")
		}
		filler := filepath.Join(state, "filler")
		_ = os.WriteFile(filler, make([]byte, 1<<20), 0o600)
		for i := range 100 {
			p.write(fmt.Sprint(i), "run")
		}
		if p.Finish()[0].Irreversible == "" {
			t.Error("the run does not say that it cannot be undone")
		}
		f.must(os.Remove(filler))
		left := f.snapshot()
		for _, id := range []string{"", p.id} {
			if _, err := f.undo(id); err == nil {
				t.Errorf("an undo of %q succeeded", id)
			}
			left.Expect(t, f.workspace)
		}
		if f.mustUndo(earlier); during {
			f.expectChanges(f.mustUndo(p.id, "first"), "delete first")
		}
	}
}
