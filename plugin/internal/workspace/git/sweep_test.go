//go:build unix

package git

import (
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestSweepPastPermissions(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	long := strings.Repeat("n", 250)
	w := newWorld(t, "repo ws; cd ws; git config include.path "+long+"; ln -s ../../l .git/hooks/update; ln -s file l")
	l := w.inspect()
	w.host("cd ws; ln -sf other l; cd .git; echo new >commondir; echo old >commondir" + asideSuffix +
		"; mkfifo config.worktree; mkdir -m 0 " + long + "; cd $W; chmod 0 ws/.git ws")
	want := []string{w.path("ws"), ".git", ".git/commondir", ".git/config.worktree", ".git/" + long, "l"}
	if got := w.sweep(l); !slices.Equal(got, want) {
		t.Errorf("swept %q", got)
	}
	if next := w.inspect(); !slices.Equal(next.Protected, l.Protected) {
		t.Errorf("the next call protects %q", next.Protected)
	}
	got := w.host("chmod -R u+rwx ws; readlink ws/l; cat ws/.git/commondir*" + asideSuffix + " | sort")
	if got != "file\nnew\nold\n" || w.sweep(l) != nil {
		t.Errorf("left %q", got)
	}
}

func TestOnlyAHarmlessConfigMayAppear(t *testing.T) {
	const file = ".git/config.worktree"
	for script, stays := range map[string]bool{
		"git sparse-checkout set x":                        true,
		"git config -f " + file + " user.name Me":          true,
		"git config -f " + file + " core.pager less":       false,
		"git config -f " + file + " include.path ../c":     false,
		"git config -f " + file + " core.worktree /":       false,
		"echo '[user' >" + file:                            false,
		"git config -f c user.name Me; ln c " + file:       false,
		"git config -f c user.name Me; ln -s ../c " + file: false,
		"printf '[user]\nname = $(id)\n' >.git/both":       false,
	} {
		w := newWorld(t, "repo ws; cd ws; git config include.path both; ln -s ../both .git/hooks/update")
		l := w.inspect()
		w.host("cd ws; " + script)
		if swept := w.sweep(l); (swept == nil) != stays {
			t.Errorf("%s: swept %q", script, swept)
		}
	}
}

func TestTheRunThatCouldHaveMadeItIsTold(t *testing.T) {
	const plant = "git config -f ws/.git/config.worktree core.pager less"
	w := newWorld(t, "repo ws")
	job := w.guard.Watch(w.inspect())
	w.host(plant)
	if swept := w.sweep(w.inspect()); swept != nil {
		t.Errorf("an unrelated call swept %q", swept)
	}
	later := w.guard.Watch(w.inspect())
	swept := job.Sweep()
	if len(swept) != 1 || !strings.Contains(swept[0].Reason, "config.worktree"+asideSuffix+"; if it is yours") {
		t.Fatalf("the job swept %q", swept)
	}
	job.End()
	// The later run's mount went with the file, so it can make one of its own.
	w.host(plant)
	if got := w.names(later.Sweep()); !slices.Equal(got, []string{".git/config.worktree"}) {
		t.Errorf("the later run swept %q", got)
	}
}

func TestARunCannotHideHooksFromTheNext(t *testing.T) {
	w := newWorld(t, "repo ws; mv ws/.git/hooks ws/h; ln -s ../h ws/.git/hooks")
	first := w.guard.Watch(w.inspect())
	w.host("ln -sfn ../planted ws/.git/hooks")
	l := w.inspect()
	if !slices.Contains(l.Protected, w.path("ws/h")) {
		t.Errorf("protected %q", l.Protected)
	}
	second := w.guard.Watch(l)
	first.Sweep()
	second.Sweep()
	if got := w.host("readlink ws/.git/hooks"); got != "../h\n" {
		t.Errorf("hooks leads to %q", got)
	}
}

func TestARunInAnotherWorktreeStopsNoCommit(t *testing.T) {
	w := newWorld(t, "repo main; git -C main worktree add -q ../ws")
	for _, workspace := range []string{"main", "ws", "main"} {
		w.opts.Workspace = w.path(workspace)
		w.call(bubblewrap, "echo more >>file; git commit -qam more")
		defer w.guard.Watch(w.inspect()).End()
	}
}

func TestARepositoryThatCannotBeMounted(t *testing.T) {
	const name = `n=$(printf '\377'); `
	w := newWorld(t, name+`repo "ws/$n"; echo true >"ws/$n/.git/hooks/update"`)
	const state = name + `cd "ws/$n/.git"; cat config hooks/update; test ! -e hooks/pre-commit`
	before, l := w.host(state), w.inspect()
	w.host(planting + name + `cd "ws/$n/.git"; config config; hook hooks/update; hook hooks/pre-commit`)
	if swept := w.sweep(l); len(swept) != 3 || w.host(state) != before {
		t.Errorf("swept %q, and left %s", swept, w.host(state))
	}
	w.call(bubblewrap, name+`rm -r "$n"`)
	if notes := w.inspect().Notes; notes != nil {
		t.Error(notes)
	}
}
