package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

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

func newFixture(t *testing.T) *fixture {
	workspace, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{T: t, Journal: In(t.TempDir(), workspace)}
	f.files = policy.Files{Mode: policy.WorkspaceWrite, Write: []string{workspace}}
	f.linger = 0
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
	return Header{ID: fmt.Sprint("run", f.runs), Tool: "test"}
}

// begin starts a run that is about to change some paths.
func (f *fixture) begin(relatives ...string) *Recorder {
	r := f.Begin(f.header(), f.files)
	for _, relative := range relatives {
		r.Changing(f.Context(), f.path(relative))
	}
	return r
}

// write is a run that writes one file.
func (f *fixture) write(relative, text string) Run {
	r := f.begin(relative)
	f.put(relative, text)
	return r.Finish()
}

// remove is a run that removes one file.
func (f *fixture) remove(relative string) Run {
	r := f.begin(relative)
	f.must(os.Remove(f.path(relative)))
	return r.Finish()
}

func (f *fixture) undo(id string, relatives ...string) (Undone, error) {
	request := Undo{Header: f.header(), Run: id}
	for _, relative := range relatives {
		request.Paths = append(request.Paths, f.path(relative))
	}
	return f.Undo(f.Context(), request, f.files)
}

func (f *fixture) mustUndo(id string, relatives ...string) Undone {
	f.Helper()
	undone, err := f.undo(id, relatives...)
	f.must(err)
	return undone
}

func (f *fixture) snapshot() testenv.Tree { return testenv.ReadTree(f, f.workspace) }

func (f *fixture) expectTree(want testenv.Tree) {
	f.Helper()
	want.Expect(f, f.workspace)
}

func (f *fixture) expectFile(relative, want string) {
	f.Helper()
	if got, err := os.ReadFile(f.path(relative)); err != nil || string(got) != want {
		f.Errorf("%s holds %.60q (%v), want %.60q", relative, got, err, want)
	}
}

// expectChanges takes a list such as "create a, delete b".
func (f *fixture) expectChanges(run Run, want string) {
	f.Helper()
	var got []string
	for _, change := range run.Changes() {
		got = append(got, change.Operation+" "+strings.TrimPrefix(change.Path, f.workspace+"/"))
	}
	if strings.Join(got, ", ") != want {
		f.Errorf("the changes are %q, want %q", got, want)
	}
}
