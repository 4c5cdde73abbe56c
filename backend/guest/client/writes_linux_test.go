package client_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
