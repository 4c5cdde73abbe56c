package git_test

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

func TestEverydayGit(t *testing.T) {
	const script = `git status --porcelain
echo two >>file; git diff --name-only
git stash -q; git stash pop -q
git add file; git commit -qm second
git branch topic; git checkout -q topic; git checkout -q -
git branch -qd topic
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
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c[0]+`; mkdir -p home/.config/git; echo '*.log' >home/.config/git/ignore
				cd `+c[1]+`; touch new x.log`)
			w.policy.Workspace = w.path(c[1])
			want := w.host("cd "+c[1]+"; git status --porcelain") + "file\nTest User <user@example.test>\n"
			if got := w.works(script); got != want {
				t.Errorf("got\n%swant\n%s", got, want)
			}
			if got := w.host("cd " + c[1] + "; git fsck --no-dangling; git log -1 --format=%s"); got != "second\n" {
				t.Errorf("the host sees %q", got)
			}
		})
	}
}

// serve serves the world's repositories over HTTP, lets programs reach that, and tells scripts its address in $URL.
func (w *world) serve() {
	server := httptest.NewServer(http.Handler(&cgi.Handler{
		Path: testenv.Tool(w, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + w.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}))
	w.Cleanup(server.Close)
	rule, err := policy.ParseRule(server.Listener.Addr().String())
	w.must(err)
	w.policy.Network.Allow = []policy.Rule{rule}
	w.policy.Env = append(w.policy.Env, "URL="+server.URL)
}

// The guard may come to take .git for the workspace's own at any step of git init.
func TestGitInitAtTheTop(t *testing.T) {
	for _, made := range []string{"", ".git", ".git/hooks"} {
		w := newWorld(t, "mkdir -p ws/"+made)
		w.works(`mkdir -p /tmp/t/branches /tmp/t/hooks /tmp/t/remotes; git init -q --template /tmp/t
			git commit -q --allow-empty -m first`)
		w.refused("echo ../far >.git/branches/far", "obeys it")
		w.refused("mkdir d; echo URL: ../far >d/far; mv -T d .git/remotes", "obeys it")
	}
}

func TestUndoRemovesTheGitFilesThatARunMadeAtTheTop(t *testing.T) {
	w := newWorld(t, "mkdir ws")
	const start = "git init -q; git commit -q --allow-empty -m first"
	for _, script := range []string{start, "git init -q --bare", "git init -q --separate-git-dir g", "ln -s g .git"} {
		w.must(w.undo(w.run(script)))
		w.hostSees("ls -A", "")
	}

	first := w.run(start)
	w.must(w.undo(w.run("git sparse-checkout set; test -e .git/config.worktree")))
	w.works("test ! -e .git/config.worktree")
	w.refused("rm .git/config", "obeys it")
	w.host("git -C ws config core.hooksPath /dev/null")
	if err := w.undo(first); err == nil {
		t.Error("a config that the user had changed was removed")
	}
	w.hostSees("git config core.hooksPath", "/dev/null\n")
}

func TestUndoPutsASubmoduleBackInPlaceOfARepository(t *testing.T) {
	w := newWorld(t, "repo ws; repo lib; submodule ws lib lib")
	w.must(w.undo(w.run("git rm -qrf lib; git init -q lib; test -d lib/.git")))
	w.hostSees("git status -s; cat lib/.git lib/file", "gitdir: ../.git/modules/lib\none\n")
}

func TestAFolderOfInertSettingsCanGoAgain(t *testing.T) {
	w := newWorld(t, "repo ws; mkdir ws/shared; ln -s shared ws/.cursor")
	const scaffold = "mkdir .vscode; echo {} >.vscode/extensions.json"
	w.must(w.undo(w.run(scaffold)))
	w.works("test ! -e .vscode; " + scaffold + "; git clean -qfd .vscode; test ! -e .vscode")
	w.host("mkdir ws/.vscode; echo {} >ws/.vscode/tasks.json")
	w.refused("rm -r .vscode", "VS Code")
	w.refused("rm .cursor", "Cursor")
	w.hostSees("cat .vscode/tasks.json; readlink .cursor", "{}\nshared\n")
}

func TestADayOfGit(t *testing.T) {
	w := newWorld(t, "repo ws; repo lib; git init -q --bare -b main far.git")
	w.serve()
	w.works(`git remote add origin $URL/far.git; git push -qu origin main; git pull -q
		git config user.name Inside; git checkout -qb topic; echo t >t; git add t; git commit -qm t
		git push -qu origin topic; git branch -m renamed; git remote rename origin far`)
	w.hostSees("git log -1 --format=%an; git rev-parse --abbrev-ref @{u}", "Inside\nfar/topic\n")
	w.works(`git clone -q $URL/far.git scratch; cd scratch; echo s >s; git add s; git commit -qm s; git push -q`)
	removal := w.run("rm -rf scratch")
	w.works(`test ! -e scratch; git pull -q --rebase far main; git gc -q
		git sparse-checkout set; git sparse-checkout disable`)
	w.must(w.undo(removal))
	w.hostSees("git -C scratch log -1 --format=%s; rm -rf scratch", "s\n")
	w.works(`git submodule -q add $URL/lib a/lib; git commit -qm lib; git submodule -q deinit a/lib
		rm -rf .git/modules; git submodule -q update --init; git mv a/lib b; git commit -qm moved; cat b/file`)
	w.works(`git worktree add -q -b side trees/side; cd trees/side; echo w >w; git add w; git commit -qm w`)
	w.works(`git worktree move trees/side trees/other; git -C trees/other status -s; git worktree remove trees/other
		git worktree add -q --detach gone; rm -rf gone; git worktree prune; git merge -q side; git branch -qd side
		git clone -q --bare . b.git; git clone -q --mirror b.git m.git; git init -q --separate-git-dir sep tree
		cp -a m.git copy.git; git clone -q . c; cp -a c d; tar c c | (mkdir e; tar x -C e); mv d f
		for r in copy.git f e/c; do git -C $r fsck --no-dangling; git -C $r config remote.origin.url; done
		rm -r b.git m.git copy.git sep tree c e f; git remote remove far`)
	w.hostSees("git fsck --no-dangling; git status -s; git worktree list | wc -l; cat w b/file", "1\nw\none\n")

	config := w.host("cat ws/.git/config")
	w.refused("git remote add x https://elsewhere.test/r", "add --allow-net elsewhere.test")
	w.refused(`git remote add x "$HOME/r"`, "not writable")
	w.refused(`git config branch.renamed.remote elsewhere.test:r`, "--allow-net")
	w.refused("git remote add x git@elsewhere.test:r", "add --allow-net elsewhere.test:22")
	w.refused("git clone -q --shared . shared", "--shared")
	w.refused("git config remote.x.uploadpack x", "remote.*.uploadpack")
	w.refused(`git config submodule.x.update '!x'`, "git -c")
	w.refused(`git config core.worktree ../b`, "core.worktree")
	w.refused(`mkdir t2; git init -q --separate-git-dir "$HOME/g" t2`, "outside the writable paths")
	w.hostSees("cat .git/config; ls -A t2; ls .git | grep lock || true", config)

	w.policy.Write = []string{w.path("ws/.git/config"), w.path("ws/.git/hooks")}
	w.works("git config alias.x '!true'; touch .git/hooks/pre-commit")
}

func TestAUsersCloneCanBeRemovedAndComesBack(t *testing.T) {
	w := newWorld(t, `repo ws; repo ws/scratch; cd ws/scratch; git config core.hooksPath .h; git config alias.a b
		mkdir .h; echo true >.h/pre-commit; echo true >.git/hooks/pre-push`)
	before := testenv.ReadTree(t, w.path("ws"))
	w.must(w.undo(w.run("rm -rf scratch")))
	before.ExpectRestored(t, w.path("ws"))
	w.refused("rm -rf .git", "protected")
}

func TestUndoCannotAssembleAGitFolder(t *testing.T) {
	for name, runs := range map[string][3]string{
		"config last":  {"config g/config", "rm g/config", "cp -r .git/HEAD .git/refs .git/objects g"},
		"markers last": {"mkdir g; cp -r .git/HEAD .git/refs .git/objects g", "rm -r g/*", "config g/config"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, "repo ws")
			w.works(planting + runs[0])
			removal := w.run(runs[1])
			w.works(planting + runs[2])
			if err := w.undo(removal); err == nil || !strings.Contains(err.Error(), "git on the host") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestLargeFiles(t *testing.T) {
	testenv.Tool(t, "git-lfs")
	w := newWorld(t, `git lfs install --skip-repo; repo ws; cd ws; git lfs track '*.bin'; echo one >a.bin
		git add .; git commit -qm lfs; git clone -q --bare . far.git; echo '*.git' >.git/info/exclude`)
	w.works(`echo two >a.bin; git commit -qam two; git checkout -q HEAD~; grep -q one a.bin; git checkout -q -
		git remote add far "$PWD/far.git"; git lfs push --all far; git push -q far main; git clone -q far.git c.git
		cd c.git; grep -q two a.bin; echo three >a.bin; git commit -qam three; git push -q`)
	w.hostSees("git show HEAD:a.bin | head -c 7; git clone -q far.git d.git; cat a.bin d.git/a.bin",
		"versiontwo\nthree\n")

	// This is the PATH of an image that lacks git-lfs.
	got := w.run(`mkdir ~/bin; ln -s "$(command -v git)" ~/bin; echo four >a.bin; PATH=~/bin git commit -qam four`)
	if w.hostSees("git log -1 --format=%s", "two\n"); got.ExitCode == 0 {
		t.Error(got.text)
	}
}

func TestHooksThatAreKeptInTheWorkTree(t *testing.T) {
	w := newWorld(t, `repo ws; cd ws; mkdir -p .husky/_ h; echo 'echo checked' >.husky/pre-commit
		echo 'sh .husky/pre-commit' >.husky/_/pre-commit; chmod +x .husky/_/*; echo '*' >.husky/_/.gitignore
		echo true >.husky/_/husky.sh; cp .husky/_/pre-commit h; git add .; git commit -qm hooks
		git config core.hooksPath .husky/_`)
	// This is what husky does at each npm install.
	w.works(`git config core.hooksPath .husky/_; mkdir -p .husky/_; echo '*' >.husky/_/.gitignore
		rm .husky/_/husky.sh; echo true >.husky/_/husky.sh
		git commit -q --allow-empty -m a 2>&1 | grep checked; git worktree add -q one; git worktree remove one`)
	w.refused(`echo x >.husky/_/pre-commit`, "--write")
	w.host("git -C ws config core.hooksPath h")
	w.works(`git worktree add -q two; test -z "$(git -C two status -s)"; test -x two/h/pre-commit`)
	w.refused(`echo x >two/h/pre-commit`, "--write")
	w.hostSees("git worktree remove two; cat .husky/_/pre-commit", "sh .husky/pre-commit\n")
}

func TestWhatGitCannotSeeOrChangeIsNotCommitted(t *testing.T) {
	w := newWorld(t, `repo ws; cd ws; mkdir .vscode keys; echo old >.vscode/settings.json; echo k >keys/k; echo k >key
		git add .; git commit -qm old; git checkout -qb new; echo new >.vscode/settings.json
		mkdir .claude; echo new >.claude/x; echo z >z; git add .; git commit -qm new; git checkout -q main`)
	got := w.refused("git checkout -q new", "on the host can run")
	if !strings.Contains(got.text, "checkout is incomplete") {
		t.Error(got.text)
	}
	for _, script := range []string{"git commit -qam edit", "git add -A"} {
		w.refused("echo edit >file; "+script, "git restore --worktree")
	}
	w.works("git commit -qm edit file")
	w.hostSees("git restore --worktree -- .vscode .claude; git status -s; git show HEAD:.vscode/settings.json", "new\n")

	w.policy.Hide = []string{"keys"}
	w.run("echo again >file; git commit -qam again")
	w.hostSees("git ls-tree -r --name-only HEAD keys; git ls-files keys", "keys/k\nkeys/k\n")
	w.policy.Hide = []string{"keys", "key"}
	if got := w.run("echo more >file; git commit -qam more"); !strings.Contains(got.text, "--skip-worktree") {
		t.Error(got.text)
	}
	w.works("git update-index --skip-worktree key keys/k; git commit -qam more")
	w.hostSees("git show --name-only --format=%s", "more\n\nfile\n")
}

func TestAnIncompleteCheckoutLeavesTheRepositoryWhole(t *testing.T) {
	for _, script := range []string{
		"git pull -q --no-rebase --no-edit . new", "git rebase -q new", "git cherry-pick new",
		"git reset -q --hard new; git checkout -q @{1} -- b; git commit -qm b",
	} {
		t.Run(script, func(t *testing.T) {
			w := newWorld(t, `repo ws; cd ws; mkdir .vscode; echo old >.vscode/settings.json; echo old >.envrc
				git add .; git commit -qm old; git checkout -qb new; echo new >.vscode/settings.json; git rm -q .envrc
				echo new >.mcp.json; echo z >z; git add .; git commit -qm new
				git checkout -q main; echo b >b; git add b; git commit -qm b`)
			if got := w.refused(script, "protected"); got.ExitCode != 0 || !strings.Contains(got.text, "incomplete") {
				t.Fatal(got.text)
			}
			const stale = " D .mcp.json\n M .vscode/settings.json\n?? .envrc\n"
			w.hostSees("git status -s; cat b z .envrc .vscode/settings.json", stale+"b\nz\nold\nold\n")
			for _, name := range []string{".mcp.json", ".vscode", ".envrc"} {
				w.refused("git add "+name, "git restore")
			}
		})
	}
}

func TestAStashNeverRevertsAProtectedFileUnsaid(t *testing.T) {
	w := newWorld(t, "repo ws; cd ws; echo old >.envrc; git add .; git commit -qm old; echo mine >.envrc; echo 2 >file")
	if got := w.refused("git stash -q", "protected"); !strings.Contains(got.text, "incomplete") {
		t.Error(got.text)
	}
	w.refused("git commit -qam all", "git restore")
	w.hostSees("cat .envrc; git restore --worktree -- .envrc; git stash pop -q; cat .envrc file", "mine\nmine\n2\n")
}

func TestLibgit2MayFlipTheExecuteBitOfTheConfig(t *testing.T) {
	w := newWorld(t, "repo ws")
	w.works("chmod u+x .git/config; chmod u-x .git/config")
	w.refused("chmod 0 .git/config", "protected")
}

func TestGitWorksWithoutVariablesNamedKey(t *testing.T) {
	w := newWorld(t, "repo ws")
	w.works(`unset $(env | grep -o '^[^=]*KEY[^=]*') NOTHING; git commit -q --allow-empty -m next`)
}

func TestOtherWorktreesAreLeftAlone(t *testing.T) {
	w := newWorld(t, "repo main; git -C main worktree add -q ../ws; git -C main worktree add -q ../other")
	const state = "cksum main/.git/HEAD main/.git/index main/.git/worktrees/other/* 2>&1 || true"
	const script = "git worktree prune || true; cd $W/main/.git; rm -f HEAD index || true; test ! -e ../file"
	before := w.host(state)
	if got := w.run(script); w.host(state) != before || got.ExitCode != 0 {
		t.Errorf("changed:\n%s\n%s", w.host(state), got.text)
	}
	if protections["none"](w, script); w.host(state) == before {
		t.Error("the control changed nothing")
	}
}

func TestEnclosing(t *testing.T) {
	w := newWorld(t, "repo top; mkdir -p top/a/b top/a/.git plain/.git plain/a; repo top/own")
	top, sub, home := w.path("top"), w.path("top/a/b"), w.path("home")
	if got := git.Inspect(git.Options{Workspace: sub, Home: home}).Enclosing; !strings.Contains(got, top+",") {
		t.Errorf("got %q", got)
	}
	for _, opts := range []git.Options{
		{Workspace: sub},
		{Workspace: sub, Home: home, Writable: []string{top}},
		{Workspace: sub, Home: home, Readable: []string{top}},
		{Workspace: w.path("top/own"), Home: home},
		{Workspace: w.path("plain/a"), Home: home},
	} {
		if got := git.Inspect(opts).Enclosing; got != "" {
			t.Errorf("%+v: %s", opts, got)
		}
	}
}

func TestOddWorkspacesStillWork(t *testing.T) {
	const bomb = `for i in $(seq 9); do for _ in $(seq 9); do echo "[include] path = $((i+1))"; done >$i; done`
	for _, setup := range []string{
		"mkfifo .git .env", "ln -s .git .git; ln -s .env .env; ln -s .claude .claude", "ln -s /dev/zero .git",
		"echo 'gitdir: .' >.git", `printf 'gitdir: \0\1' >.git`, "git init -q; echo . >.git/commondir",
		"mkdir .git; cd .git; mkfifo config hooks config.worktree modules worktrees index",
		"git init -q; git config include.path config", "git init -q; mkdir .git/modules; ln -s .. .git/modules/loop",
		"git init -q; echo '!' >>.git/config", "git init -q; dd if=/dev/null of=.git/config bs=1 seek=9999999999 2>&1",
		"git init -q; seq -f .git/worktrees/%g 1001 | xargs mkdir -p",
		"git init -q n; cd n/.git/hooks; seq 4100 | xargs touch",
		"git init -q; git config include.path ../1; " + bomb, `git init -q "$(printf '\377')"`,
		"git init -q n; chmod 0 n", "ln -s . .vscode",
	} {
		t.Run(setup, func(t *testing.T) {
			w := newWorld(t, "mkdir ws; cd ws; "+setup)
			defer w.host("chmod -R u+rwx ws")
			w.works("mkdir work; echo done >work/file")
		})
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
				w.policy.Write = []string{w.path(c.writable)}
			}
			l := git.Inspect(git.Options{Workspace: w.path("ws"), Writable: w.policy.Write, Home: w.path("home")})
			got := strings.TrimPrefix(l.Outside, w.dir+"/")
			if l.User.Files("")["ignore"] == "one\n" {
				got = "main/file"
			}
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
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
			if got, want := w.works(ident), w.host("cd ws; "+ident); got != want {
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
	for _, home := range []string{w.path("home"), ""} {
		user := git.Inspect(git.Options{Workspace: w.path("ws"), Home: home}).User
		env := strings.Join(user.Env(""), "\n") + user.Files("")["config"]
		for text, want := range map[string]bool{
			"secret": false, "gc.auto": true, "input": home != "", "From Env": home != "", "Test User": home != "",
		} {
			if strings.Contains(env, text) != want {
				t.Errorf("home %q: want %q to be there: %v\n%s", home, text, want, env)
			}
		}
	}
}
