//go:build unix

package git

import (
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
)

func TestEverydayGit(t *testing.T) {
	const script = `git status --porcelain
echo two >>file; git diff --name-only
git stash -q; git stash pop -q
git add file; git commit -qm second
git branch topic; git checkout -q topic; git checkout -q -
git branch -qd topic 2>&1 | grep -vi "config.file" || true # git rewrites config even with nothing to remove
git branch --list topic
git worktree add -q --detach /tmp/tree; git worktree remove /tmp/tree
git log -1 --format='%an <%ae>'`
	for name, c := range map[string][2]string{
		"repository":     {"repo ws; git -C ws gc -q; git -C ws worktree add -q ../other", "ws"},
		"with submodule": {"repo ws; repo lib; submodule ws lib l", "ws"},
		"linked worktree": {"repo main; cd main; git worktree add -q ../ws; git worktree add -q ../other\n" +
			"git gc -q; cd $W", "ws"},
		"inner worktree": {"repo main; git -C main worktree add -q a/b", "main/a/b"},
		"bare's worktree": {"repo src; git clone -q --bare src b.git; git -C b.git worktree add -q t/one; " +
			"git -C b.git worktree add -q t/two", "b.git/t/one"},
		"submodule": {"repo top; repo lib; submodule top lib l", "top/l"},
	} {
		for engine, in := range map[string]sandbox{"bubblewrap": bubblewrap, "container": container} {
			t.Run(name+"/"+engine, func(t *testing.T) {
				w := newWorld(t, c[0]+`; mkdir -p home/.config/git; echo '*.log' >home/.config/git/ignore
					cd `+c[1]+`; touch new x.log`)
				w.opts.Workspace = w.path(c[1])
				want := w.host("cd "+c[1]+"; git status --porcelain") + "file\nTest User <user@example.test>\n"
				if got := w.call(in, script); got != want {
					t.Errorf("got\n%swant\n%s", got, want)
				}
				if got := w.host("cd " + c[1] + "; git fsck --no-dangling; git log -1 --format=%s"); got != "second\n" {
					t.Errorf("the host sees %q", got)
				}
			})
		}
	}
}

func TestInitAndCommit(t *testing.T) {
	w := newWorld(t, "mkdir ws")
	before := w.inspect().Env
	w.call(bubblewrap, "git init -q; git commit -q --allow-empty -m first")
	if after := w.inspect().Env; !slices.Equal(before, after) {
		t.Errorf("%q became %q", before, after)
	}
}

func TestOtherWorktreesAreLeftAlone(t *testing.T) {
	w := newWorld(t, "repo main; git -C main worktree add -q ../ws; git -C main worktree add -q ../other")
	const state = "cksum main/.git/HEAD main/.git/index main/.git/worktrees/other/* 2>&1 || true"
	const script = "git worktree prune || true; cd $W/main/.git; rm -f HEAD index || true; test ! -e ../file"
	before := w.host(state)
	if w.call(bubblewrap, script); w.host(state) != before {
		t.Errorf("changed:\n%s", w.host(state))
	}
	_, err := w.run(bubblewrap, Layout{Outside: w.inspect().Outside}, script)
	if err != nil || w.host(state) == before {
		t.Errorf("the control changed nothing: %v", err)
	}
}

func TestOutsideNeedsAPointerBack(t *testing.T) {
	const (
		base  = "repo main; git -C main worktree add -q ../real; repo lib; submodule main lib l; mkdir ws extra; "
		point = `echo "gitdir: $W/main/.git/worktrees/real" >ws/.git; `
		back  = `echo "$W/ws/.git" >main/.git/worktrees/real/gitdir; `
	)
	for name, c := range map[string]struct{ setup, writable, want string }{
		"points back": {point + back, "", "main/.git"},
		"relative": {"echo 'gitdir: ../main/.git/worktrees/real' >ws/.git; " +
			"echo ../../../../ws/.git >main/.git/worktrees/real/gitdir", "", "main/.git"},
		"commondir lies": {point + back + `echo "$W/lib/.git" >main/.git/worktrees/real/commondir`,
			"", "main/.git"},
		"another's worktree":   {point, "", ""},
		"link to a pointer":    {"ln -s ../real/.git ws/.git", "", ""},
		"link to a repository": {"ln -s ../main/.git ws/.git", "", ""},
		"a repository":         {`echo "gitdir: $W/main/.git" >ws/.git`, "", ""},
		"another's submodule":  {`echo "gitdir: $W/main/.git/modules/l" >ws/.git`, "", ""},
		"writable folder":      {point + back, "main/.git/worktrees", ""},
		"writable file":        {point + back, "main/.git/worktrees/real/gitdir", ""},
		"back through a link": {point + `ln -s ../ws extra/t; echo "$W/extra/t/.git" >main/.git/worktrees/real/gitdir`,
			"extra", ""},
		"own commondir": {`mkdir -p ws/worktrees/x; echo gitdir: worktrees/x >ws/.git
			echo "$W/main/.git" >ws/worktrees/x/commondir`, "", ""},
		"alternates":         {"git clone -q --shared main ws", "", ""},
		"own excludes":       {`git init -q ws; git -C ws config core.excludesFile "$W/main/file"`, "", ""},
		"global excludes":    {`git config --global core.excludesFile "$W/main/file"`, "", "main/file"},
		"excludes folder":    {`git config --global core.excludesFile "$W/main"`, "", ""},
		"excludes by a link": {`git config --global core.excludesFile "$W/ws/l"; ln -s ../main/file ws/l`, "", ""},
		"excludes by include": {`git config --global include.path "$W/ws/c"
			git config -f ws/c core.excludesFile "$W/main/file"`, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, base+c.setup)
			if c.writable != "" {
				w.opts.Writable = []string{w.path(c.writable)}
			}
			var want []backend.Mount
			if strings.HasSuffix(c.want, ".git") {
				want = append(want, backend.Mount{Path: w.path(c.want), Access: backend.ReadWrite})
			} else if c.want != "" {
				want = append(want, backend.Mount{Path: w.path(c.want), Access: backend.ReadOnly})
			}
			if got := w.inspect().Outside; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestIdentityMatchesTheHost(t *testing.T) {
	const ident = `git var GIT_AUTHOR_IDENT | cut -d'>' -f1`
	includeIf := func(condition string) string {
		return `git config -f home/work user.email work@example.test
			git config --global "includeIf.` + condition + `.path" work`
	}
	for _, setup := range []string{
		"git -C ws config user.email own@example.test",
		`git config --global user.name ' 名 "a" $(b) \ #'`,
		"mkdir -p home/.config/git; mv home/.gitconfig home/.config/git/config",
		"mkdir -p home/.config/git; git config -f home/.config/git/config user.name Weaker",
		"git config -f home/more user.name More; git config --global include.path '~/more'",
		includeIf("gitdir:$W/"), includeIf("gitdir:ws/"), includeIf("gitdir:WS/"), includeIf("gitdir/i:WS/"),
		includeIf("gitdir:~/"), includeIf("gitdir:$W/w[r-t]/.g?t"), includeIf("gitdir:$W/*"), includeIf("onbranch:x"),
	} {
		t.Run(setup, func(t *testing.T) {
			w := newWorld(t, "git init -q ws; "+setup)
			if got, want := w.call(bubblewrap, ident), w.host("cd ws; "+ident); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestEnvHoldsNoSecrets(t *testing.T) {
	w := newWorld(t, `mkdir ws
for key in credential.helper user.signingKey http.extraHeader url.secret.insteadOf core.sshCommand
do git config --global $key secret; done
git config --global core.autocrlf input`)
	t.Setenv("GIT_AUTHOR_NAME", "From Env")
	t.Setenv("GIT_ASKPASS", "secret")
	for _, home := range []string{w.opts.Home, ""} {
		w.opts.Home = home
		env := strings.Join(w.inspect().Env, "\n")
		for text, want := range map[string]bool{
			"secret": false, "gc.auto": true, "=input": home != "", "From Env": home != "", "Test User": home != "",
		} {
			if strings.Contains(env, text) != want {
				t.Errorf("home %q: want %q to be there: %v\n%s", home, text, want, env)
			}
		}
	}
}
