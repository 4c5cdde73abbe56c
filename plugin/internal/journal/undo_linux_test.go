package journal

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

func TestLaterWorkIsNeverDestroyed(t *testing.T) {
	f := newFixture(t)
	f.put("a", "old")
	f.put("b", "old")
	run := f.run(func(p *program) {
		p.write("a", "run")
		p.write("b", "run")
		f.must(p.mkdir("dir"))
		p.write("dir/new", "run")
		f.put("meanwhile", "mine")
		f.put("dir/later", "mine")
	})
	f.expectChanges(run, "update a, update b, create dir/new")

	left, err := os.Stat(f.path("a"))
	f.must(err)
	f.put("a", "own")
	f.must(os.Chtimes(f.path("a"), time.Time{}, left.ModTime()))
	f.expectConflict(run, "a")

	undone, err := f.undo(run, "b", "dir")
	f.must(err)
	f.expectChanges(undone.ID, "update b, delete dir/new")
	for relative, want := range map[string]string{"a": "own", "b": "old", "dir/later": "mine", "meanwhile": "mine"} {
		f.expectFile(relative, want)
	}
	if len(undone.Notes) != 1 || !strings.Contains(undone.Notes[0], f.path("dir")) {
		t.Errorf("the notes are %q, want one about the folder that stays", undone.Notes)
	}
	if _, err := f.undo(run, "meanwhile"); !errors.Is(err, ErrRefused) {
		t.Errorf("a path that the run did not change gave %v", err)
	}
}

func TestOthersWorkDuringARun(t *testing.T) {
	developer := func(f *fixture) { (&program{f: f}).append("a", "mine") }
	for what, work := range map[string]func(*fixture, *program){
		"after its close": func(f *fixture, p *program) {
			p.append("a", "run")
			developer(f)
		},
		"between two of its changes": func(f *fixture, p *program) {
			p.append("a", "run")
			developer(f)
			f.must(p.touch("a", time.Now()))
		},
		"while it has the file open": func(f *fixture, p *program) {
			held := p.hold("a")
			developer(f)
			p.tick()
			_, err := held.WriteString("run")
			f.must(errors.Join(err, held.Close()))
			p.tellOfCloses()
		},
		"in place of its open file": func(f *fixture, p *program) {
			held := p.hold("a")
			f.put("saved", "mine")
			f.must(errors.Join(os.Rename(f.path("saved"), f.path("a")), held.Close()))
		},
		"through a descriptor from before": func(f *fixture, p *program) {
			theirs, err := os.OpenFile(f.path("a"), os.O_WRONLY|os.O_APPEND, 0)
			f.must(err)
			p.append("a", "run")
			_, err = theirs.WriteString("mine")
			f.must(errors.Join(err, theirs.Close()))
		},
		"before the close is heard of": func(f *fixture, p *program) {
			held, err := p.open("a", os.O_APPEND)
			f.must(errors.Join(err, held.Close()))
			stamp := protocol.Stamp{Size: 3, Modified: 1}
			developer(f)
			p.After(protocol.Notices{{Change: protocol.Change{Op: protocol.Close, Path: f.path("a")}, Stamp: stamp}})
		},
	} {
		t.Run(what, func(t *testing.T) {
			f := newFixture(t)
			f.put("a", "old")
			f.expectConflict(f.run(func(p *program) { work(f, p) }), "a")
		})
	}

	f := newFixture(t)
	f.put("a", "old")
	f.mustUndo(f.run(func(p *program) {
		p.append("a", "")
		developer(f)
		p.append("a", "run")
	}))
	f.expectFile("a", "oldmine")
}

// The host puts a copy in place of a config that it has judged, and the run may not have been seen to close that yet.
func TestAFileThatTheHostReplacesForARunIsStillTheRuns(t *testing.T) {
	for _, userCameFirst := range []bool{false, true} {
		f := newFixture(t)
		f.put("config", "old")
		replace := func() error {
			f.put("copy", "new")
			return os.Rename(f.path("copy"), f.path("config"))
		}
		id := f.run(func(p *program) {
			if p.hold("config"); userCameFirst {
				f.must(replace())
			}
			f.must(p.Do(t.Context(), protocol.Change{Op: protocol.Write, Path: f.path("config")}, replace))
		})
		if userCameFirst {
			f.expectConflict(id, "config")
		} else {
			f.mustUndo(id)
			f.expectFile("config", "old")
		}
	}
}

func TestTheGuestMaySeeTimesInCoarserSteps(t *testing.T) {
	written := time.Unix(1_700_000_000, 123_456_789)
	for seen, same := range map[time.Time]bool{
		written.Truncate(time.Second): true, written.Truncate(100): true,
		written.Add(-time.Millisecond): false, written.Truncate(time.Second).Add(-time.Second): false,
	} {
		f := newFixture(t)
		f.put("a", "old")
		id := f.run(func(p *program) {
			held, err := p.open("a", os.O_TRUNC)
			f.must(err)
			_, err = held.WriteString("new")
			f.must(errors.Join(err, held.Close(), os.Chtimes(f.path("a"), written, written)))
			p.written = nil // the notice below takes the place of the usual one
			closed := protocol.Change{Op: protocol.Close, Path: f.path("a")}
			p.After(protocol.Notices{{Change: closed, Stamp: protocol.Stamp{Size: 3, Modified: seen.UnixNano()}}})
		})
		if _, err := f.undo(id); (err == nil) != same {
			t.Errorf("seen as %v: %v", seen, err)
		}
	}
}

func TestOnePathComesBackWithItsFolders(t *testing.T) {
	f := newFixture(t)
	f.put("dir/sub/a", "a")
	f.put("dir/sub/b", "b")
	run := f.run(func(p *program) {
		for _, relative := range []string{"dir/sub/a", "dir/sub/b", "dir/sub", "dir"} {
			f.must(p.remove(relative))
		}
	})
	f.expectChanges(f.mustUndo(run, "dir/sub/b"), "create dir/sub/b")
	f.expectChanges(f.mustUndo(run), "create dir/sub/a")
	if again, err := f.undo(run); err != nil || len(again.Entries) > 0 {
		t.Errorf("a second undo gave %v, %v", again.Entries, err)
	}
}

func TestNoLinkIsFollowed(t *testing.T) {
	f := newFixture(t)
	outside := t.TempDir()
	f.put("dir/a", "old")
	run := f.remove("dir/a")
	f.must(os.Remove(f.path("dir")))
	f.must(os.Symlink(outside, f.path("dir")))
	f.expectConflict(run, "dir")
	if left, _ := os.ReadDir(outside); len(left) > 0 {
		t.Errorf("the undo wrote %v outside", left)
	}

	f.must(os.WriteFile(filepath.Join(outside, "secret"), []byte("secret"), 0o600))
	p := f.begin()
	for _, path := range []string{
		f.path("dir/secret"), filepath.Join(outside, "secret"),
		f.workspace + "/../" + filepath.Base(outside) + "/secret",
	} {
		f.must(p.Do(t.Context(), protocol.Change{Op: protocol.Write, Path: path}, func() error { return nil }))
	}
	if p.step.store.copies > 0 || len(p.Finish()[0].Entries) > 0 {
		t.Error("a file outside the workspace was recorded")
	}
}

func TestUndoObeysThePolicy(t *testing.T) {
	f := newFixture(t)
	f.put("dir/a", "old")
	run := f.remove("dir/a")
	open := f.files
	for _, f.files = range []policy.Files{
		{Mode: policy.ReadOnly, Write: open.Write},
		{Mode: open.Mode, Write: open.Write, Hidden: []string{f.path("dir")}},
		{Mode: policy.DangerFullAccess},
	} {
		if _, err := f.undo(run); !errors.Is(err, fs.ErrPermission) || hostpath.Exists(f.path("dir/a")) {
			t.Errorf("under %+v the undo gave %v", f.files, err)
		}
	}
	f.files = open
	var seen string
	_, err := f.Undo(t.Context(), Undo{Header: f.header(), Run: run, Check: func(all []workspace.Restore) error {
		data, err := all[0].Content()
		seen = all[0].Path + " " + string(data)
		return errors.Join(err, fs.ErrPermission)
	}}, f.files)
	if !errors.Is(err, fs.ErrPermission) || seen != f.path("dir/a")+" old" || hostpath.Exists(f.path("dir/a")) {
		t.Errorf("a check that saw %q and refused gave %v", seen, err)
	}
	f.mustUndo(run)
	f.expectFile("dir/a", "old")

	made, moved := f.write("made", "run"), f.run(func(p *program) { p.rename("dir", "moved") })
	f.files.Hidden = []string{f.path("made"), f.path("moved/a")}
	f.expectChanges(f.mustUndo(made), "delete made")
	if _, err := f.undo(moved); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("moving a hidden file into sight gave %v", err)
	}
}

func TestHardLinks(t *testing.T) {
	for want, work := range map[string]func(p *program){
		"update a, update b": func(p *program) { p.write("a", "new") },
		"delete a, update b, create c": func(p *program) {
			p.rename("a", "c")
			p.append("c", "new")
		},
		"delete a, update b": func(p *program) {
			p.write("a", "new")
			p.f.must(p.remove("a"))
		},
		"delete a, delete b": func(p *program) {
			p.write("a", "new")
			p.f.must(errors.Join(p.remove("a"), p.remove("b")))
		},
		"update a, update b, create c": func(p *program) {
			p.f.must(p.move(protocol.Link, "a", "c"))
			p.append("c", "new")
		},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t)
			f.put("a", "old")
			f.must(os.Link(f.path("a"), f.path("b")))
			before, run := f.snapshot(), f.run(work)
			f.expectChanges(run, want)
			f.mustUndo(run)
			f.expectTree(before)
			f.put("a", "both")
			f.expectFile("b", "both")
		})
	}
}

func TestAnOwnerWhoLockedThemselvesOut(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	f := newFixture(t)
	f.put("dir/a", "old")
	before := f.snapshot()
	run := f.run(func(p *program) {
		p.write("dir/a", "new")
		f.must(p.mkdir("made"))
		p.write("made/b", "new")
		for _, relative := range []string{"dir/a", "dir", "made"} {
			f.must(p.chmod(relative, 0))
		}
	})
	f.expectChanges(run, "update dir/a, create made/b")
	if info, err := os.Stat(f.path("dir")); err != nil || info.Mode().Perm() != 0 {
		t.Errorf("looking at the folder changed it: %v, %v", info, err)
	}
	f.mustUndo(run)
	f.expectTree(before)
}

func (f *fixture) git(args ...string) error {
	args = append([]string{"-c", "user.name=a", "-c", "user.email=a@b"}, args...)
	cmd := exec.Command(testenv.Tool(f, "git"), args...)
	cmd.Dir, cmd.Env = f.workspace, []string{"GIT_CONFIG_NOSYSTEM=1"}
	return cmd.Run()
}

func TestGitsIndex(t *testing.T) {
	f := newFixture(t)
	f.put("a", "a")
	f.put("b", "b")
	f.must(errors.Join(f.git("init"), f.git("add", "a"), f.git("commit", "-m", "first")))
	run := f.run(func(p *program) {
		change := protocol.Change{Op: protocol.Rename, Path: f.path(".git/index")}
		f.must(p.Do(t.Context(), change, func() error { return f.git("add", "b") }))
	})
	left := f.snapshot()

	f.must(os.Chtimes(f.path("a"), time.Time{}, time.Unix(1e9, 0)))
	f.must(f.git("status"))
	if left.ChangesTo(f.snapshot())[f.path(".git/index")] == "" {
		t.Fatal("git did not refresh its index")
	}
	f.mustUndo(f.mustUndo(run))
	f.must(f.git("commit", "-m", "second"))
	f.expectConflict(run, ".git/logs/HEAD", ".git/refs/heads/master")
	f.must(f.git("rm", "--cached", "a"))
	if _, err := f.undo(run); err == nil || !strings.Contains(err.Error(), ".git/index") {
		t.Errorf("with other entries staged, the undo gave %v", err)
	}
}

func TestADatabaseGoesWithItsLog(t *testing.T) {
	f := newFixture(t)
	f.put("db", "old")
	first := f.write("db", "first")
	time.Sleep(clockLag)
	second := f.write("db-wal", "second")
	f.expectConflict(first, "db-wal")
	f.mustUndo(second)

	inUse, err := os.OpenFile(f.path("db"), os.O_RDWR, 0)
	f.must(err)
	f.expectConflict(first, "db")
	f.must(inUse.Close())
	f.mustUndo(first)
	f.expectFile("db", "old")
}

func TestTimesMakeTheNextBuildRight(t *testing.T) {
	const object = "\x7fELF"
	// build does what make does, and reports whether it had to.
	build := func(p *program, source, target, prefix string) bool {
		time.Sleep(clockLag)
		defer time.Sleep(clockLag)
		from, err := os.Stat(p.f.path(source))
		p.f.must(err)
		if to, err := os.Stat(p.f.path(target)); err == nil && !from.ModTime().After(to.ModTime()) {
			return false
		}
		data, _ := os.ReadFile(p.f.path(source))
		p.write(target, prefix+string(data))
		return true
	}
	for _, c := range []struct {
		what, target, prefix string
		tracked, laterWork   bool
	}{
		{what: "text", target: "out"},
		{what: "tracked", target: "out", tracked: true},
		{what: "compiled", target: "out", prefix: object, laterWork: true},
		{what: "cached", target: "target/out", laterWork: true},
	} {
		t.Run(c.what, func(t *testing.T) {
			f := newFixture(t)
			outside := &program{f: f}
			f.put("target/CACHEDIR.TAG", "")
			if f.put("source", "good"); c.tracked {
				f.must(errors.Join(f.git("init"), f.git("add", "source")))
			}
			build(outside, "source", c.target, c.prefix)

			edit := f.write("source", "bad")
			build(outside, "source", c.target, c.prefix)
			f.mustUndo(edit)
			build(outside, "source", c.target, c.prefix)
			f.expectFile(c.target, c.prefix+"good")

			f.put("source", "better")
			built := f.run(func(p *program) { build(p, "source", c.target, c.prefix) })
			if c.laterWork {
				f.put("notes", "")
			}
			f.mustUndo(built)
			build(outside, "source", c.target, c.prefix)
			f.expectFile(c.target, c.prefix+"better")
		})
	}
}
