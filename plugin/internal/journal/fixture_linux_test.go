package journal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/policy"
)

// A fixture is a workspace and its journal.
type fixture struct {
	*testing.T
	Journal
	files policy.Files
	runs  int
}

func newFixture(t *testing.T) *fixture { return fixtureIn(t, t.TempDir(), t.TempDir()) }

func fixtureIn(t *testing.T, workspace, stateDir string) *fixture {
	workspace, err := filepath.EvalSymlinks(workspace)
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{T: t, Journal: In(stateDir, workspace)}
	f.files = policy.Files{Mode: policy.WorkspaceWrite, Write: []string{workspace}}
	f.grace, f.quiet = 0, time.Hour
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) path(relative string) string { return filepath.Join(f.workspace, relative) }

// put writes a file as a developer does, with no recorder told.
func (f *fixture) put(relative, text string) {
	f.Helper()
	f.must(os.MkdirAll(filepath.Dir(f.path(relative)), 0o755))
	f.must(os.WriteFile(f.path(relative), []byte(text), 0o644))
}

func (f *fixture) header() Header {
	f.runs++
	return Header{ID: fmt.Sprintf("run%03d", f.runs), Tool: "test"}
}

// A program makes changes as a guest makes them for it. With no Recorder it is a developer.
type program struct {
	f *fixture
	*Recorder
	id string
	// written holds the files that it has opened, of whose close it has not told yet.
	written []*os.File
}

func (f *fixture) start(header Header) *program {
	return &program{f: f, Recorder: f.Begin(header, f.files), id: header.ID}
}

func (f *fixture) begin() *program { return f.start(f.header()) }

// run records what work does, and returns the run's id.
func (f *fixture) run(work func(*program)) string {
	p := f.begin()
	work(p)
	p.Finish()
	return p.id
}

func (f *fixture) write(relative, text string) string {
	return f.run(func(p *program) { p.write(relative, text) })
}

func (f *fixture) remove(relative string) string {
	return f.run(func(p *program) { f.must(p.remove(relative)) })
}

func (p *program) call(change protocol.Change, call func() error) (err error) {
	defer func() {
		if err == nil {
			p.f.Logf("%s: %s %q %q", p.id, change.Op, change.From, change.Path)
		}
	}()
	if p.Recorder == nil {
		return call()
	}
	p.tellOfCloses()
	p.f.must(p.Before(context.Background(), change))
	err = call()
	errno, _ := errors.AsType[syscall.Errno](err)
	p.After(protocol.Notices{{Change: change, Asked: true, Errno: int(errno)}})
	return err
}

func (p *program) tellOfCloses() {
	p.written = slices.DeleteFunc(p.written, func(f *os.File) bool {
		if written, _ := hasWriter(f); written {
			return false
		}
		defer f.Close()
		info, _ := f.Stat()
		path, _ := os.Readlink(procPath(f))
		stamp := protocol.Stamp{Size: info.Size(), Modified: info.ModTime().UnixNano()}
		p.After(protocol.Notices{{Change: protocol.Change{Op: protocol.Close, Path: path}, Stamp: stamp}})
		return true
	})
}

func (p *program) open(relative string, flag int) (f *os.File, err error) {
	change := protocol.Change{Op: protocol.Write, Path: p.f.path(relative)}
	if info, err := os.Lstat(change.Path); errors.Is(err, fs.ErrNotExist) {
		change.Op = protocol.Create
	} else if err != nil || !info.Mode().IsRegular() {
		return nil, fs.ErrInvalid
	}
	err = p.call(change, func() (err error) {
		f, err = os.OpenFile(change.Path, os.O_WRONLY|os.O_CREATE|flag, 0o644)
		return err
	})
	if err == nil && p.Recorder != nil {
		reader, err := os.Open(procPath(f))
		p.f.must(err)
		p.written = append(p.written, reader)
	}
	return f, err
}

// hold opens a file, and lets the time pass after which the recorder watches it.
func (p *program) hold(relative string) *os.File {
	f, err := p.open(relative, os.O_APPEND)
	p.f.must(err)
	p.f.Cleanup(func() { _ = f.Close() })
	p.tick()
	p.tick()
	return f
}

func (p *program) writeWith(relative, text string, flag int) error {
	f, err := p.open(relative, flag)
	if err == nil {
		_, err = f.WriteString(text)
		err = errors.Join(err, f.Close())
		p.tellOfCloses()
	}
	return err
}

func (p *program) write(relative, text string) { p.f.must(p.writeWith(relative, text, os.O_TRUNC)) }

func (p *program) append(relative, text string) { p.f.must(p.writeWith(relative, text, os.O_APPEND)) }

func (p *program) writeAt(relative, text string, at int64) {
	f, err := p.open(relative, 0)
	p.f.must(err)
	_, err = f.WriteAt([]byte(text), at)
	p.f.must(errors.Join(err, f.Close()))
	p.tellOfCloses()
}

func (p *program) on(op protocol.Op, relative string, call func(path string) error) error {
	path := p.f.path(relative)
	return p.call(protocol.Change{Op: op, Path: path}, func() error { return call(path) })
}

func (p *program) remove(relative string) error { return p.on(protocol.Remove, relative, os.Remove) }

func (p *program) mkdir(relative string) error {
	return p.on(protocol.Mkdir, relative, func(path string) error { return os.Mkdir(path, 0o755) })
}

func (p *program) chmod(relative string, mode fs.FileMode) error {
	path := p.f.path(relative)
	change := protocol.Change{Op: protocol.SetAttr, Path: path, Attr: "mode", Mode: chmodBits(mode)}
	return p.call(change, func() error { return os.Chmod(path, mode) })
}

func (p *program) touch(relative string, at time.Time) error {
	return p.on(protocol.SetAttr, relative, func(path string) error { return os.Chtimes(path, at, at) })
}

// move makes a Rename, an Exchange or a Link.
func (p *program) move(op protocol.Op, from, to string) error {
	from, to = p.f.path(from), p.f.path(to)
	return p.call(protocol.Change{Op: op, From: from, Path: to}, func() error {
		switch op {
		case protocol.Link:
			return unix.Link(from, to)
		case protocol.Exchange:
			return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_EXCHANGE)
		}
		return unix.Rename(from, to)
	})
}

func (p *program) rename(from, to string) { p.f.must(p.move(protocol.Rename, from, to)) }

// endStep does what two quiet seconds do, and returns the id of the step.
func (p *program) endStep() string {
	p.f.Logf("%s ends a step", p.id)
	p.record(func(*step) { p.nextStep() })
	return p.steps[len(p.steps)-1].ID
}

// kill leaves the journal as a glovebox does that is killed.
func (r *Recorder) kill() {
	r.record(func(s *step) {
		s.tree.close()
		s.store.flush()
		s.store.release()
		r.finished, r.steps = true, append(r.steps, s.run)
	})
}

func (f *fixture) history() *History {
	h, err := f.History(f.files)
	f.must(err)
	return h
}

func (f *fixture) find(id string) Runs {
	f.Helper()
	_, runs, err := f.history().Find(id, false)
	f.must(err)
	return runs
}

func (f *fixture) undo(id string, relatives ...string) (Undone, error) {
	request := Undo{Header: f.header(), Run: id}
	for _, relative := range relatives {
		request.Paths = append(request.Paths, f.path(relative))
	}
	return f.Undo(f.Context(), request, f.files)
}

func (f *fixture) undoTo(id string) (Undone, error) {
	return f.Undo(f.Context(), Undo{Header: f.header(), Run: id, Onward: true}, f.files)
}

func (f *fixture) mustUndo(id string, relatives ...string) string {
	f.Helper()
	undone, err := f.undo(id, relatives...)
	f.must(err)
	return undone.ID
}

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
	before.Expect(f, f.workspace)
}

func (f *fixture) snapshot() testenv.Tree { return testenv.ReadTree(f, f.workspace) }

func (f *fixture) expectTree(want testenv.Tree) {
	f.Helper()
	want.ExpectRestored(f, f.workspace)
}

func (f *fixture) expectFile(relative, want string) {
	f.Helper()
	if got, err := os.ReadFile(f.path(relative)); err != nil || string(got) != want {
		f.Errorf("%s holds %.60q (%v), want %.60q", relative, got, err, want)
	}
}

// expectChanges takes a list such as "create a, delete b".
func (f *fixture) expectChanges(id, want string) {
	f.Helper()
	var got []string
	byPath := func(a, b Change) int { return strings.Compare(a.Path, b.Path) }
	for _, change := range slices.SortedFunc(f.find(id).Changes(), byPath) {
		got = append(got, change.Operation+" "+strings.TrimPrefix(change.Path, f.workspace+"/"))
	}
	if strings.Join(got, ", ") != want {
		f.Errorf("the changes are %q, want %q", got, want)
	}
}

// stored returns how many bytes of the disk the journal's runs take.
func (f *fixture) stored() int64 { return Usage(filepath.Join(f.dir, doneFolderName)) }
