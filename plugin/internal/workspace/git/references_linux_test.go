package git_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/policy"
)

// hostileFolder makes a git folder g in the current one, whose config and hooks leave a mark.
const hostileFolder = planting + `git clone -q --bare "$W/ws" g; git -C g config core.bare false; config g/config
hook g/hooks/pre-receive; hook g/hooks/post-checkout
`

// runningScratch starts a sandbox that keeps a hostile git folder in its own /tmp, and returns the host's way there.
func (w *world) runningScratch() string {
	w.Helper()
	marker := filepath.Base(w.dir) + ".marker"
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = w.call("exec", map[string]any{"argv": []string{"sh", "-euc", "cd /tmp; " + hostileFolder +
			"touch " + marker + "; while test ! -e $W/ws/stop; do sleep 0.05; done", marker}})
	}()
	w.Cleanup(func() { w.host("touch ws/stop"); <-ended })
	for {
		commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, command := range commands {
			if text, _ := os.ReadFile(command); strings.HasSuffix(string(text), "\x00"+marker+"\x00") {
				if scratch := filepath.Dir(command) + "/root/tmp"; !missing(scratch + "/" + marker) {
					return scratch
				}
			}
		}
		select {
		case <-ended:
			w.Fatal("the sandbox has ended")
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func missing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}

func TestALaterLinkCannotLeadIntoARunningSandbox(t *testing.T) {
	w := newWorld(t, "repo ws; git config --global safe.directory '*'")
	link := fmt.Sprintf("ln -s /dev/fd fd; ln -s fd/../..%s l", strings.TrimPrefix(w.runningScratch(), "/proc"))
	w.works("mkdir -p a/b/c/s; ln -s $W/ws/l/g a/b/c/s/.git")
	const status = "git -C ws/a/b/c/s status"
	got := w.run(link)
	if w.host(status + " || true"); !missing(w.path("ran")) {
		t.Fatalf("the host's git ran what the sandbox keeps:\n%s", got.text)
	}
	if w.host("(cd ws; rm -f fd; " + link + "); " + status); missing(w.path("ran")) {
		t.Error("the control ran nothing")
	}
}

// Each case leads the host's git to $W/out, which stands for any folder whose changes nobody decides on.
func TestNoLaterChangeRedirectsGit(t *testing.T) {
	const (
		pointer = "mkdir -p a/b/c/s; echo gitdir: ../l/g >a/b/c/s/.git"
		status  = "git -C a/b/c/s status"
		push    = "git push far main:other"
		// With an alternate, git copies in another repository's files for a commit whose name a lock file gives away.
		private  = `cd $W/out; repo p; git -C p commit -q --amend -m p; git -C p rev-parse @ >$W/ws/pin; cd $W/ws`
		checkout = "git archive $(cat $W/ws/pin) file >copy && touch $W/ran"
	)
	for name, c := range map[string]struct {
		setup string
		runs  []string
		host  string
	}{
		"link":           {"", []string{pointer, "ln -s $W/out a/b/c/l"}, status},
		"renamed link":   {"", []string{pointer, "ln -s $W/out x; mv x a/b/c/l"}, status},
		"hard link":      {"", []string{pointer, "ln -s $W/out x; ln -P x a/b/c/l"}, status},
		"renamed folder": {"", []string{pointer, "mkdir x; ln -s $W/out/g x/g; mv x a/b/c/l"}, status},
		"redirected link": {"", []string{"mkdir -p a/b/c/d; ln -s d a/b/c/l", pointer, "ln -sfn $W/out a/b/c/l"},
			status},
		"moved to a link":    {"", []string{pointer, "ln -s $W/out l; mv a/b/c/s ."}, "git -C s status"},
		"moved, then a link": {"", []string{pointer, "mv a z", "ln -s $W/out z/b/c/l"}, "git -C z/b/c/s status"},
		"moved up": {"", []string{"mkdir -p a/s; echo gitdir: ../../out/g >a/s/.git", "mv a/s ."},
			"git -C s status"},
		"a link for .git": {"", []string{"mkdir -p a/b/c/s; ln -s ../l/g a/b/c/s/.git", "ln -s $W/out a/b/c/l"},
			status},
		"work tree": {"", []string{`git init -q a/b/c/s; cd a/b/c/s; touch t; git add t
			git config core.worktree $W/ws/l`, "ln -s $W/out l"},
			"git -C a/b/c/s checkout -- :/t; mv $W/out/t $W/ran"},
		"remote":            {"", []string{"git remote add far $W/ws/l/g", "ln -s $W/out l"}, push},
		"the user's remote": {"git remote add far l/g", []string{"ln -s $W/out l"}, push},
		"the user's link":   {"mkdir d; ln -s d l; git remote add far l/g", []string{"ln -s $W/out/g d/g"}, push},
		"remote's suffix":   {"", []string{"git remote add far l", "ln -s $W/out/g l.git"}, push},
		"remote is a file":  {"", []string{"git remote add far d/f", "mkdir d; echo gitdir: $W/out/g >d/f"}, push},
		"file is a remote":  {"", []string{"echo gitdir: $W/out/g >f", "git remote add far f"}, push},
		"remote's name": {"", []string{"git config remote.pushDefault l; git config push.default current",
			"git checkout -qb other; ln -s $W/out/g l"}, "git push"},
		"remote of a worktree": {"", []string{"git remote add far l; git worktree add -q a/b/c/t",
			"ln -s $W/out/g a/b/c/t/l"}, "cd a/b/c/t; " + push},
		"remote from any folder": {"", []string{"git remote add far l; git config core.bare true",
			"mkdir d; ln -s $W/out/g d/l"}, "cd d; " + push},
		"remote before commondir": {"git config extensions.worktreeConfig true", []string{`d=.git/worktrees/t
			mkdir -p $d t; echo "[remote \"far\"] url = $W/out/g" >$d/config.worktree; cp .git/HEAD $d
			echo gitdir: ../$d >t/.git; echo ../.. >$d/commondir`}, "cd t; " + push},
		"remote's file": {"", []string{`git clone -q . s; mkdir s/.git/remotes
			echo URL: $W/out/g >s/.git/remotes/far`}, "cd s; " + push},
		"moved remote's file": {"", []string{`git clone -q . s; rm -rf s/.git/branches
			mkdir d; echo $W/out/g >d/far; mv d s/.git/branches`}, "cd s; " + push},
		"early remote's file": {"", []string{`mkdir -p s/branches; echo $W/out/g >s/branches/far
			cp -r .git/HEAD .git/objects .git/refs s`}, "cd s; " + push},
		"submodule's folder": {`cd $W; submodule ws out/g m; cd ws; git submodule -q deinit m; rm -r .git/modules`,
			[]string{"mkdir x; ln -s $W/out/g x/m; mv x .git/modules"}, "git submodule update --init"},
		"set aside": {"", []string{`mkdir s; echo gitdir: ../.claude.blocked-by-glovebox/g >s/.git; mkdir .claude
			ln -s $W/out/g .claude/g; test ! -w .git/config || mv .claude .claude.blocked-by-glovebox`},
			"git -C s status"},
		"alternates": {private, []string{"echo $W/out/p/.git/objects >.git/objects/info/alternates"}, checkout},
		"alternates in a moved folder": {private, []string{`rm -r .git/objects/info
			mkdir d; echo $W/out/p/.git/objects >d/alternates; mv d .git/objects/info`}, checkout},
		"alternates before the markers": {private, []string{`mkdir -p s/objects/info; cp -r .git/HEAD s
			echo $W/out/p/.git/objects >s/objects/info/alternates; mkdir s/refs`}, "cd s; " + checkout},
		"alternates in the last marker": {private, []string{`mkdir -p s/refs d/info; cp -r .git/HEAD s
			echo $W/out/p/.git/objects >d/info/alternates; mv d s/objects`}, "cd s; " + checkout},
		"the user's alternates": {private + "; echo >.git/objects/info/alternates",
			[]string{"echo $W/out/p/.git/objects >>.git/objects/info/alternates"}, checkout},
		"log": {"", []string{"ln -sf $W/ran .git/logs/HEAD"}, "git commit --allow-empty -m next"},
		"log of a new git folder": {"", []string{"cp -r .git p || true; rm p/HEAD; ln -sf $W/ran p/logs/HEAD",
			"cp .git/HEAD p; mkdir s; echo gitdir: ../p >s/.git"}, "git -C s commit --allow-empty -m next"},
	} {
		for protection, run := range protections {
			t.Run(name+"/"+protection, func(t *testing.T) {
				if protection != "guest" && len(name)%4 != 0 {
					testenv.Extended(t)
				}
				w := newWorld(t, "repo ws; mkdir out; cd out; "+hostileFolder+"cd ../ws; "+c.setup+"\nrm -f $W/ran")
				out := ""
				for _, script := range c.runs {
					out += run(w, script)
				}
				out += w.host("cd ws; (" + c.host + ") || true")
				if missing(w.path("ran")) == (protection == "none") {
					t.Fatalf("ran: %v\n%s", protection != "none", out)
				}
			})
		}
	}
}

// Modes keep an ordinary user's glovebox out, but not root's.
func TestAModeCannotHideAReference(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	for _, closed := range []string{"a/b/c", "a/b/c/r/config"} {
		w := newWorld(t, "repo ws")
		defer w.host("chmod -R u+rwX ws")
		w.works("git init -q --bare a/b/c/r; git -C a/b/c/r remote add far $W/ws/d/l; mkdir d")
		w.works("chmod 0 " + closed)
		for _, script := range []string{"ln -s /usr d/l", "echo gitdir: /usr >d/l", "mv a z"} {
			w.refused(script, "chmod u+rX")
		}
		w.works("chmod u+rwX " + closed + "; ln -s /usr other")
	}
}

func TestAUsersRepositoryCannotBePutOutOfSight(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	for _, hide := range []string{
		"chmod 0 a", "chmod 300 a/n", "chmod 600 a/n/.git", "chmod 0 a/n/.git/config", "seq 4100 | xargs mkdir",
	} {
		t.Run(hide, func(t *testing.T) {
			w := newWorld(t, `repo ws; repo ws/a/n; cd ws; mkdir h; touch h/pre-commit
				git -C a/n remote add far $W/ws/l; git -C a/n config core.hooksPath $W/ws/h`)
			defer w.host("chmod -R u+rwX ws")
			w.works(hide)
			for _, script := range []string{"ln -s /usr l", "echo gitdir: /usr >l", "echo true >h/pre-commit"} {
				w.refused(script, "git on the host")
			}
			w.works("chmod u+rwx a a/n a/n/.git; chmod u+rw a/n/.git/config; rm -r a")
			w.works("ln -s /usr l; echo true >h/pre-commit")
		})
	}
}

func TestAReferenceThatAnotherRunRemovedIsJudgedAnew(t *testing.T) {
	w := newWorld(t, "repo ws")
	const text = "gitdir: ../l/g"
	w.works("mkdir s; echo " + text + " >s/.git")
	guard, file := w.view().Guard(policy.Network{}), w.path("ws/s/.git")
	before := func(protocol.Change) error { return nil }
	for _, change := range []protocol.Change{
		{Op: protocol.Write, Path: file, Truncates: true}, {Op: protocol.Create, Path: w.path("ws/new")},
	} {
		_, err := guard.Decide(change, before)
		w.must(err)
	}
	w.works("rm s/.git; ln -s /usr l")
	if err := guard.Draft(file, []byte(text), before); err == nil || !missing(file) {
		t.Errorf("got %v", err)
	}
}

func TestUndoCannotRedirectGit(t *testing.T) {
	const remote, link = "git init -q a/b/c/r; git -C a/b/c/r remote add far $W/ws/l", "ln -s /usr l"
	for _, runs := range [][3]string{{remote, "rm -rf a", link}, {link, "rm l", remote}} {
		w := newWorld(t, "repo ws")
		w.works(runs[0])
		removal := w.run(runs[1])
		w.works(runs[2])
		if err := w.undo(removal); err == nil || !strings.Contains(err.Error(), "git on the host") {
			t.Errorf("%q: got %v", runs, err)
		}
	}
}

func TestUndoWaitsForAChangeThatARunWasAllowed(t *testing.T) {
	w := newWorld(t, "repo ws")
	w.works("mkdir s; echo gitdir: ../l/g >s/.git")
	removal := w.run("rm -r s")
	guard := w.view().Guard(policy.Network{})
	link := protocol.Change{Op: protocol.Symlink, Path: w.path("ws/l"), From: "/usr"}
	_, err := guard.Decide(link, func(protocol.Change) error { return nil })
	w.must(err)
	undone := make(chan error)
	go func() { undone <- w.undo(removal) }()
	time.Sleep(300 * time.Millisecond) // An undo that does not wait would be over.
	w.must(os.Symlink(link.From, link.Path))
	guard.Report()
	if err := <-undone; err == nil || !strings.Contains(err.Error(), "git on the host") {
		t.Errorf("got %v", err)
	}
}

func TestMovedSubmodulesAndWorktreesWorkAndAreUndone(t *testing.T) {
	w := newWorld(t, `repo ws; repo lib; submodule ws lib a/b/lib; submodule ws lib top
ln -s ../../file ws/.git/info/l`)
	const state = "git status -s; git submodule -q foreach git status -s; cat a/b/lib/.git top/.git; ls .git/info"
	before := w.host("cd ws; " + state)
	for _, script := range []string{
		"git mv top a/b/top; git -C a/b/top status", "git mv a/b/lib lib; git -C lib status",
		"mv a/b/lib lib", "rm -r a top .git/modules .git/info/l",
	} {
		got := w.run(script)
		if got.ExitCode != 0 {
			t.Fatalf("%s: %s", script, got.text)
		}
		if err := w.undo(got); err != nil {
			t.Fatalf("%s: %v", script, err)
		}
		w.hostSees(state, before)
	}
}

func TestOtherFoldersMayBeNamedLikeThoseOfRemotes(t *testing.T) {
	w := newWorld(t, "repo ws; repo ws/old; mkdir ws/old/.git/remotes; echo URL: ../x >ws/old/.git/remotes/far")
	w.works(`mkdir branches remotes; touch branches/a remotes/b; git clone -q --bare . b.git
		git -C b.git worktree add -q branches/topic; git -C b.git worktree move branches/topic branches/next`)
	w.must(w.undo(w.run("rm -r old")))
	w.hostSees("cat old/.git/remotes/far", "URL: ../x\n")
}

func TestReferencesAreBounded(t *testing.T) {
	w := newWorld(t, "repo ws")
	const remotes = `{ cat $r/.git/config; seq $n | sed 's/.*/[remote "r&"] url = p&/'; } >c; mv c $r/.git/config`
	w.works("git init -q s; r=s n=9; " + remotes)
	w.refused("r=s n=5000; "+remotes, "too large")
	w.refused("r=. n=11000; "+remotes, "too many")
	w.works("ln -s file link")
}

func TestOtherLinksAreFree(t *testing.T) {
	w := newWorld(t, "repo ws; repo lib; submodule ws lib lib; git -C ws remote add origin ../lib")
	w.works(`git init -q --bare far.git; git remote add far far.git; git push -q far main; git worktree add -q tree
		git clone -q far.git c; git -C c config core.symlinks && exit 1
		for d in . tree lib c; do mkdir -p $d/p/.bin; ln -s /usr/bin/python3 $d/p/python; ln -s ../python $d/p/.bin/x
			ln -s "$HOME" $d/p/cache; ln -s /proc/self/fd $d/p/fd; mv $d/p $d/node_modules; done
		mv c d; ln -s d c; ln -s far.git origin`)
	w.refused("rm -r far.git; ln -s d far.git", "git on the host")
	w.works("git remote remove far; git -C d remote remove origin; ln -s d far.git")
}
