package client_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A listing is a Watcher that allows every change, and keeps its path.
type listing struct{ paths []string }

func (l *listing) Ask(_ context.Context, change protocol.Change) protocol.Verdict {
	l.paths = append(l.paths, change.Path)
	return protocol.Verdict{}
}

func (*listing) Draft(context.Context, protocol.Draft) {}
func (*listing) Notify(protocol.Notices)               {}
func (*listing) Unnamed(int64)                         {}

// A transcript is a Watcher that refuses to remove anything, and keeps all that it is told in order.
type transcript struct {
	listing
	lines []string
}

func (w *transcript) Ask(_ context.Context, change protocol.Change) (verdict protocol.Verdict) {
	if w.lines = append(w.lines, "may "+string(change.Op)); change.Op == protocol.Remove {
		verdict.Errno = int(syscall.EACCES)
	}
	return verdict
}

func (w *transcript) Notify(notices protocol.Notices) {
	for _, notice := range notices {
		w.lines = append(w.lines, "did "+string(notice.Op))
	}
}

// Part way through, the guest moves its questions to a direct link.
func TestManyQuestionsAndTheirNoticesArriveInOrderBeforeTheRunEnds(t *testing.T) {
	const many = 50
	r := newRig(t)
	r.dir = t.TempDir()
	r.options = protocol.Options{Writes: true, Writable: []string{r.dir}}
	request := python(fmt.Sprintf(`import contextlib, os
for i in range(%d):
    with contextlib.suppress(PermissionError, FileNotFoundError): os.rmdir("0")
    os.mkdir(str(i))`, many))
	watcher := &transcript{}
	request.Watcher, request.Workdir = watcher, r.dir
	exit, err := r.open().Run(t.Context(), request)
	want := slices.Repeat([]string{"may remove", "may mkdir", "did mkdir"}, many)[1:]
	if made, _ := os.ReadDir(r.dir); err != nil || exit.Code != 0 || len(made) != many {
		t.Errorf("the run ended with %d, %v, and left %d folders", exit.Code, err, len(made))
	}
	if !slices.Equal(watcher.lines, want) {
		t.Errorf("the watcher was told %q", watcher.lines)
	}
}

func TestAWriteWhilePreloadingIsPartOfTheRun(t *testing.T) {
	r := newRig(t)
	scratch, workspace := t.TempDir(), t.TempDir()
	written := filepath.Join(workspace, "written")
	module := r.write("eager.py", fmt.Sprintf("import os\nos.mkdir(%q)\nos.mkdir(%q)\n", scratch+"/reached", written))
	r.dir, r.env = workspace, []string{"PYTHONPATH=" + filepath.Dir(module), "PYTHONDONTWRITEBYTECODE=1"}
	r.options = protocol.Options{
		Preload: []string{"eager"}, Writes: true, Writable: []string{workspace},
	}
	sandbox := r.open()
	testenv.Await(t, "the module is being imported", func() bool { return os.Remove(scratch+"/reached") == nil })
	if _, err := os.Stat(written); err == nil {
		t.Fatal("the workspace changed before any run")
	}
	request, watcher := python("import eager"), &listing{}
	var stderr strings.Builder
	request.Watcher, request.Stderr, request.Workdir = watcher, &stderr, workspace
	exit, err := sandbox.Run(t.Context(), request)
	if err != nil || exit.Code != 0 || !slices.Equal(watcher.paths, []string{written}) {
		t.Errorf("the run ended with %d, %v, and changed %q: %s", exit.Code, err, watcher.paths, &stderr)
	}
}
