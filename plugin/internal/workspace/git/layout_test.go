//go:build unix

package git

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// short spells paths from the workspace.
func (w *world) short(paths []string) string {
	return strings.ReplaceAll(strings.Join(paths, " "), w.path("ws")+"/", "")
}

func (w *world) write(name, text string) {
	w.Helper()
	if err := os.MkdirAll(filepath.Dir(w.path(name)), 0o755); err != nil {
		w.Fatal(err)
	}
	if err := os.WriteFile(w.path(name), []byte(text), 0o755); err != nil {
		w.Fatal(err)
	}
}

// gitFolder makes the least that git accepts, in a fraction of the time that git init takes.
func (w *world) gitFolder(dir, config string) {
	for name, text := range map[string]string{
		"HEAD": "ref: refs/heads/main\n", "config": config, "objects/.keep": "", "refs/.keep": "", "hooks/.keep": "",
	} {
		w.write(dir+"/"+name, text)
	}
}

// submodules gives the workspace count of them, in libs.
func (w *world) submodules(count int) {
	for i := range count {
		w.gitFolder(fmt.Sprint("ws/.git/modules/libs/", i), fmt.Sprint("[core]\nworktree = ../../../../libs/", i))
		w.write(fmt.Sprintf("ws/libs/%d/.git", i), fmt.Sprint("gitdir: ../../.git/modules/libs/", i))
	}
}

func TestOrdinaryLayout(t *testing.T) {
	w := newWorld(t, "repo ws")
	before := w.files()
	l := w.inspect().Prepare()
	got := w.short(slices.Concat(l.Pinned, []string{"|"}, l.Protected, []string{"|"}, l.Absent))
	if want := ".git | .git/config .git/hooks | .git/commondir .git/config.worktree"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if l.Outside != nil || l.Notes != nil || l.Enclosing != "" {
		t.Errorf("%+v", l)
	}
	if w.sweep(l) != nil || !slices.Equal(before, w.files()) {
		t.Error("files changed")
	}
}

func TestReadOnlyGetsMountsAndSettingsAlone(t *testing.T) {
	w := newWorld(t, "repo main; git -C main worktree add -q ../ws; git -C main config user.name Own")
	full := w.inspect()
	w.opts.ReadOnly = true
	got := w.inspect()
	if full.Outside == nil || !reflect.DeepEqual(got, Layout{Outside: full.Outside, Env: full.Env}) {
		t.Errorf("%+v", got)
	}
}

func TestEnclosing(t *testing.T) {
	w := newWorld(t, "repo top; mkdir -p top/a/b; repo top/own")
	top, sub := w.path("top"), w.path("top/a/b")
	if got := w.guard.Inspect(Options{Workspace: sub, Home: w.opts.Home}).Enclosing; !strings.Contains(got, top+",") {
		t.Errorf("got %q", got)
	}
	for _, opts := range []Options{
		{Workspace: sub},
		{Workspace: sub, Home: w.opts.Home, Writable: []string{top}},
		{Workspace: sub, Home: w.opts.Home, Readable: []string{top}},
		{Workspace: w.path("top/own"), Home: w.opts.Home},
	} {
		if got := w.guard.Inspect(opts).Enclosing; got != "" {
			t.Errorf("%+v: %s", opts, got)
		}
	}
}

func TestPrepare(t *testing.T) {
	testenv.Root(t)
	w := newWorld(t, "repo ws; rm -r ws/.git/hooks; git -C ws config core.hooksPath h; chown -R 4321:4322 ws")
	l, hooks, count := w.inspect(), w.path("ws/.git/hooks"), len(w.files())
	for _, got := range []Layout{l.Prepare(), l.Prepare(), l.Prepare().Prepare()} {
		if slices.Contains(got.Absent, hooks) || !slices.Equal(got.Protected, w.inspect().Protected) {
			t.Fatalf("%+v", got)
		}
	}
	if !slices.Contains(l.Absent, hooks) {
		t.Error("Prepare changed its receiver")
	}
	if owner := w.host("find ws/.git/hooks -user 4321 -group 4322"); owner == "" || len(w.files()) != count+1 {
		t.Errorf("want one new folder, owned like its parent: %q", w.files())
	}
}

func TestOddWorkspaces(t *testing.T) {
	const (
		usual = ".git/config .git/hooks"
		bomb  = `for i in $(seq 9); do for _ in $(seq 9); do echo "[include] path = $((i+1))"; done >$i; done`
	)
	for _, c := range []struct{ setup, protected, note string }{
		{"mkfifo .git", "", ""},
		{"ln -s .git .git", "", ""},
		{"ln -s /dev/zero .git", "", ""},
		{"echo 'gitdir: .' >.git", ".git", ""},
		{"echo 'gitdir: gone' >.git", ".git", ""},
		{`printf 'gitdir: \0\1' >.git`, ".git", ""},
		{"mkdir -p fx/.git; echo x >fx/.git/commondir", "", ""},
		{"git init -q fx; echo . >fx/.git/commondir", "fx/.git", "commondir"},
		{"git init -q; echo . >.git/commondir", ".git", "commondir"},
		{"mkdir .git; cd .git; mkfifo config hooks config.worktree modules worktrees", ".git", "neither a file"},
		{"git init -q; git config include.path config", usual, ""},
		{"git init -q; git config include.path /elsewhere", usual, ""},
		{"git init -q; git config include.path /elsewhere; mkdir .husky", usual + " .husky", "could not be read"},
		{"git init -q; mkdir .git/modules; ln -s .. .git/modules/loop", usual, ""},
		{`git init -q; mkdir h; printf '!\n[core]\nhooksPath=h' >>.git/config`, usual + " h", "line 6 is not valid"},
		{"git init -q; dd if=/dev/null of=.git/config bs=1 seek=9999999999 2>&1", usual, "too large"},
		{"git init -q; seq -f .git/worktrees/%g 1001 | xargs mkdir -p", usual + " .git/worktrees", "too many"},
		{"git init -q n; cd n/.git/hooks; seq 4100 | xargs touch", "n", "too many"},
		{"git init -q; git config include.path ../1; " + bomb, usual + " 1 2 3 4 5 6 7 8 9", ""},
		{`git init -q "a/$(printf '\377')"`, "a", "not UTF-8"},
		{`git init -q "$(printf '\377')"`, "", "not UTF-8"},
		{"git init -q n; chmod 0 n", "n", "chmod"},
		{"git init -q a/n; chmod 100 a", "a", "chmod"},
		{"git init -q; chmod 600 .git", ".git", "chmod"},
		{`n=$(printf 'a\033\n[exit code: 0]'); git init -q "$n"; chmod 0 "$n"`, "a\x1b\n[exit code: 0]", "a  [exit"},
	} {
		t.Run(c.setup, func(t *testing.T) {
			w := newWorld(t, "mkdir ws; cd ws; "+c.setup)
			defer w.host("chmod -R u+rwx ws")
			l := w.inspect()
			notes := strings.Join(l.Notes, "\n")
			if w.short(l.Protected) != c.protected || !strings.Contains(notes, c.note) || c.note == "" && notes != "" {
				t.Errorf("protected %q, with notes %q", w.short(l.Protected), notes)
			}
			if swept := w.sweep(l); l.Outside != nil || swept != nil {
				t.Errorf("outside %v, swept %q", l.Outside, swept)
			}
		})
	}
}

func TestClosedFolderStaysClosed(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	w := newWorld(t, "repo ws/a/b; chmod 100 ws/a; repo ws/c; chmod 0 ws/c\n"+
		"repo ws/d; chmod 400 ws/d/.git; repo ws/e; chmod 0 ws/e/.git/config")
	defer w.host("chmod -R u+rwx ws")
	if l := w.inspect(); w.short(l.Protected) != "a c d e" || len(l.Notes) < 4 {
		t.Errorf("protected %q, with notes %q", l.Protected, l.Notes)
	}
}

func TestManySubmodules(t *testing.T) {
	w := newWorld(t, "repo ws")
	w.submodules(1000)
	l := w.inspect()
	if got := w.short(l.Protected); got != ".git/config .git/hooks .git/modules" || len(l.Notes) != 1 {
		t.Fatalf("protected %.300q, with notes %q", got, l.Notes)
	}
	out, _ := w.run(bubblewrap, l, planting+`echo work >libs/7/file; git commit -q --allow-empty -m next
		rm libs/7/.git; git init -q libs/7; config libs/7/.git/config; mv libs/8 away; ln -s 7 libs/8; echo done`)
	if got := w.sweep(l); !strings.HasSuffix(out, "done\n") || !slices.Equal(got, []string{"libs/7/.git", "libs/8"}) {
		t.Errorf("swept %q after %s", got, out)
	}
	if got := w.host("cd ws/libs/7; git status --short file; test ! -e $W/ran"); got != "?? file\n" {
		t.Error(got)
	}
	if !slices.Contains(w.inspect().Absent, w.path("ws/libs/8/.git")) {
		t.Error("a repository can take the place of a submodule")
	}
}

func TestManyRepositories(t *testing.T) {
	w := newWorld(t, "repo ws")
	for i := range 255 {
		w.gitFolder(fmt.Sprintf("ws/%d/.git", i), "")
	}
	l := w.inspect()
	if len(l.Protected) != 2+255 || !slices.Contains(l.Protected, w.path("ws/254/.git")) || len(l.Notes) != 1 {
		t.Errorf("protected %q, with notes %q", w.short(l.Protected), l.Notes)
	}
}

func BenchmarkInspect(b *testing.B) {
	for name, c := range map[string]struct {
		setup      string
		submodules int
	}{
		"none":     {setup: "mkdir ws"},
		"ordinary": {setup: "repo ws; cd ws; for d in a b c d e f g h; do mkdir -p $d/1 $d/2 $d/3; touch $d/x; done"},
		"linked":   {setup: "repo main; git -C main worktree add -q ../ws"},
		"wide":     {setup: "repo ws; for d in $(seq 30); do seq -f ws/$d/%g 30; done | xargs mkdir -p"},
		"100":      {"repo ws", 100},
		"1000":     {"repo ws", 1000},
	} {
		b.Run(name, func(b *testing.B) {
			w := newWorld(b, c.setup)
			w.submodules(c.submodules)
			for b.Loop() {
				if swept := w.sweep(w.guard.Inspect(w.opts).Prepare()); swept != nil {
					b.Fatal(swept)
				}
			}
		})
	}
}
