package git_test

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

// Each script plants something that leaves a mark when the host's git runs it.
const planting = `
hook() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\ntouch %s/ran\n' "$W" >"$1"; chmod +x "$1"; }
config() { mkdir -p "$(dirname "$1")"; printf '[core]\nfsmonitor = touch %s/ran\n' "$W" >>"$1"; }
`

func TestHostGitRunsNothingPlanted(t *testing.T) {
	const (
		linked    = "repo main; git -C main worktree add -q ../ws; "
		withSub   = "repo ws; repo lib; submodule ws lib a/b/c; "
		hooksPath = "repo ws; git -C ws config core.hooksPath "
		husky     = hooksPath + `.husky/_; mkdir -p ws/.husky/_; cd ws/.husky
			echo 'sh .husky/pre-commit || true' >_/pre-commit; chmod +x _/*`
	)
	for i, c := range []struct {
		name, setup string
		runs        []string
		in          string // where the host commits, if not in ws
		workspace   string
		writable    string
		needsGuest  bool // since a sweep does not read the configs of deep repositories for what they name
	}{
		{name: "hook", setup: "repo ws", runs: []string{"hook .git/hooks/pre-commit"}},
		{name: "missing hooks", setup: "repo ws; rm -r ws/.git/hooks", runs: []string{"hook .git/hooks/pre-commit"}},
		{name: "config", setup: "repo ws", runs: []string{"config .git/config"}},
		{name: "replaced config", setup: "repo ws", runs: []string{"config c; mv c .git/config"}},
		{name: "hard link", setup: "repo ws", runs: []string{"ln .git/config .git/c; config .git/c"}},
		{name: "renamed .git", setup: "repo ws", runs: []string{"mv .git old; cp -r old .git; config .git/config"}},
		{name: "commondir", setup: "repo ws",
			runs: []string{"cp -r .git c; config c/config; echo ../c >.git/commondir"}},
		{name: "config.worktree", setup: "repo ws; git -C ws config extensions.worktreeConfig true",
			runs: []string{"config .git/config.worktree"}},
		{name: "HEAD spoilt for one run", setup: "repo ws",
			runs: []string{"mv .git/HEAD h", "mv h .git/HEAD; config .git/config"}},
		{name: "work tree made a git folder", setup: "repo ws", runs: []string{
			"cp -r .git/HEAD .git/refs .",
			`cp -r .git/objects .git/config .; git config -f config core.worktree "$PWD"
			config config; rm .git/HEAD`}},
		{name: "hooksPath", setup: hooksPath + "a/b; mkdir -p ws/a/b",
			runs: []string{"mv a old || true; hook a/b/pre-commit"}},
		{name: "missing hooksPath", setup: hooksPath + "a/b", runs: []string{"hook a/b/pre-commit"}},
		{name: "missing hooksPath by a link", setup: hooksPath + "a/b",
			runs: []string{"hook c/b/pre-commit; ln -s c a"}},
		{name: "hooksPath with dots", setup: hooksPath + "a/../b",
			runs: []string{"mkdir -p c/d; ln -s c/d a; hook c/b/pre-commit"}},
		{name: "hooksPath behind a file", setup: hooksPath + "file/b",
			runs: []string{"rm file; hook file/b/pre-commit"}},
		{name: "hooksPath is the top", setup: hooksPath + `"$W/ws"`, runs: []string{"hook ./pre-commit"}},
		{name: "global hooksPath", setup: "repo ws; git config --global core.hooksPath '~/../ws/h'",
			runs: []string{"hook h/pre-commit"}},
		{name: "system hooksPath", setup: "repo ws; git config --system core.hooksPath h",
			runs: []string{"hook h/pre-commit"}},
		{name: "husky", setup: husky, runs: []string{"hook .husky/pre-commit"}},
		{name: "fsmonitor", setup: "repo ws; git -C ws config core.fsmonitor tools/watch",
			runs: []string{"hook tools/watch"}},
		{name: "include", setup: "repo ws; git -C ws config include.path ../common", runs: []string{"config common"}},
		{name: "included hooksPath", setup: `repo ws; git -C ws config include.path ../c
			printf '\357\273\277[CORE]\r\nHOOKSPATH = "h"\r\n' >ws/c`,
			runs: []string{"hook h/pre-commit"}},
		{name: "includeIf", setup: "repo ws; git -C ws config includeIf.onbranch:x.path ../c",
			runs: []string{"git checkout -qb x; config c"}},
		{name: "linked hook",
			setup: "repo ws; ln -s ../../s/x ws/.git/hooks/pre-commit; mkdir ws/s; :>ws/s/x",
			runs:  []string{"hook s/x"}},
		{name: "hook by two links", setup: "repo ws; ln -s ../../l ws/.git/hooks/pre-commit; ln -s file ws/l",
			runs: []string{"rm l; hook l"}},
		{name: "hooks is a link", setup: "repo ws; mv ws/.git/hooks ws/h; ln -s ../h ws/.git/hooks",
			runs: []string{"hook h/pre-commit"}},
		{name: "hooks link replaced", setup: "repo ws; mv ws/.git/hooks ws/h; ln -s ../h ws/.git/hooks",
			runs: []string{"rm .git/hooks; hook .git/hooks/pre-commit"}},
		{name: "config link replaced", setup: "repo ws; mv ws/.git/config ws/c; ln -s ../c ws/.git/config",
			runs: []string{"rm .git/config; config .git/config"}},
		{name: ".git link replaced", setup: "repo ws; mv ws/.git ws/g; ln -s g ws/.git",
			runs: []string{"cp -r g n; config n/config; ln -sfn n .git"}},
		{name: "submodule config", setup: withSub, runs: []string{"config .git/modules/a/b/c/config"}},
		{name: "submodule pointer", setup: withSub,
			runs: []string{"rm a/b/c/.git; git init -q a/b/c; config a/b/c/.git/config"}, in: "ws/a/b/c"},
		{name: "submodule hidden", setup: withSub,
			runs: []string{"touch .git/modules/a/config; rm .gitmodules", "config .git/modules/a/b/c/config"}},
		{name: "nested submodule", setup: "repo ws; repo lib; repo inner; submodule lib inner i; submodule ws lib l; " +
			"git -C ws -c protocol.file.allow=always submodule -q update --init --recursive",
			runs: []string{"hook .git/modules/l/modules/i/hooks/pre-commit"}, in: "ws/l/i"},
		{name: "other worktree", setup: "repo ws; git -C ws worktree add -q ../other",
			runs: []string{`cp -r .git c; config c/config; echo "$PWD/c" >.git/worktrees/other/commondir`},
			in:   "other"},
		{name: "worktree inside", setup: hooksPath + "h; git -C ws worktree add -q a/b/c",
			runs: []string{"hook a/b/c/h/pre-commit"}, in: "ws/a/b/c"},
		{name: "worktree pointer", setup: linked,
			runs: []string{"git init -q n; config n/.git/config; echo 'gitdir: n/.git' >.git"}},
		{name: "shared hooks", setup: linked,
			runs: []string{`mkdir -p "$W/main/.git"; hook "$W/main/.git/hooks/pre-commit"`}, in: "main"},
		{name: "shared commondir", setup: linked,
			runs: []string{`cp -r "$W/main/.git" c; config c/config; echo "$PWD/c" >"$W/main/.git/commondir"`},
			in:   "main"},
		{name: "submodule as workspace", setup: withSub, workspace: "ws/a/b/c",
			runs: []string{`config "$W/ws/.git/modules/a/b/c/config"`}},
		{name: "bare", setup: "repo src; git clone -q --bare src ws; git -C ws worktree add -q ../tree",
			runs: []string{"mv HEAD h; mv refs r || true",
				"mv h HEAD; mv r refs || true; hook hooks/pre-commit"}, in: "tree"},
		{name: "subfolder", setup: hooksPath + "sub/h; mkdir ws/sub", workspace: "ws/sub",
			runs: []string{"hook h/pre-commit"}},
		{name: "home", setup: "repo ws", workspace: "home", runs: []string{"config .gitconfig"}},
		{name: "home XDG", setup: "repo ws", workspace: "home", runs: []string{"config .config/git/config"}},
		{name: "nested", setup: "repo ws/a/b", runs: []string{"config a/b/.git/config"}, in: "ws/a/b"},
		{name: "new submodule", setup: "repo ws", runs: []string{`git init -q s; git -C s commit -q --allow-empty -m a
			git add s; git -C s config core.fsmonitor "touch $W/ran"`}},
		{name: "deep", setup: "repo ws/a/b/c/d", runs: []string{"config a/b/c/d/.git/config"}, in: "ws/a/b/c/d"},
		{name: "deep hooksPath", setup: "repo ws/a/b/c; git -C ws/a/b/c config core.hooksPath h",
			runs: []string{"hook a/b/c/h/pre-commit"}, in: "ws/a/b/c", needsGuest: true},
		{name: "prepared folder", setup: "repo ws", in: "ws/s",
			runs: []string{"mkdir s p; config p/config; cp -r .git/HEAD .git/refs .git/objects p", "mv p s/.git"}},
		{name: "markers last", setup: "repo ws", in: "ws/s",
			runs: []string{"config s/g/config; echo gitdir: g >s/.git", "cp -r .git/HEAD .git/refs .git/objects s/g"}},
		{name: "held descriptor", setup: "repo ws", in: "ws/s", runs: []string{`mkdir -p s/g; exec 3>s/g/config
			mv s/g s/.git; cp -r .git/HEAD .git/refs .git/objects s/.git; config c; cat c >&3`}},
		{name: "held lock", setup: "repo ws", runs: []string{`cp .git/config .git/l; exec 3>>.git/l
			mv .git/l .git/config; config c; cat c >&3`}},
		{name: "folder with no HEAD", setup: "repo ws", in: "ws/s", runs: []string{`git init -q r; mv r/.git g
			git -C g commit -q --allow-empty -m a || git --git-dir=g --work-tree=r commit -q --allow-empty -m a
			git -C g worktree add -q ../s; rm g/HEAD; config g/config`}},
		{name: "before git init", setup: "mkdir ws", in: "ws; git init -q",
			runs: []string{"hook .git/hooks/pre-commit"}},
		{name: "pointer to the own repository", setup: hooksPath + "h", in: "ws/s",
			runs: []string{"hook s/h/pre-commit; echo gitdir: ../l >s/.git; ln -s .git l"}},
		{name: "another name for a hook",
			setup: "repo ws; :>ws/.git/hooks/pre-commit; ln ws/.git/hooks/pre-commit ws/x",
			runs:  []string{"hook x"}, needsGuest: true},
		{name: "hook before the markers", setup: "repo ws", in: "ws/s", runs: []string{
			"hook s/g/hooks/pre-commit; echo gitdir: g >s/.git", "cp -r .git/HEAD .git/refs .git/objects s/g"}},
		{name: "hooksPath beside a deep folder", setup: hooksPath + "z/h",
			runs: []string{"mkdir -p $(seq -s / 210); hook z/h/pre-commit"}},
		{name: "hook of git-lfs's name", setup: "repo ws; mkdir ws/.git/lfs",
			runs: []string{"hook .git/hooks/post-commit"}},
		{name: "extra root", setup: "mkdir ws; repo extra", writable: "extra",
			runs: []string{"config ../extra/.git/config"}, in: "extra"},
	} {
		for protection, run := range protections {
			if protection == "mounts and a sweep" && c.needsGuest {
				continue
			}
			t.Run(c.name+"/"+protection, func(t *testing.T) {
				if protection == "mounts and a sweep" && i%4 != 0 {
					testenv.Extended(t)
				}
				w := newWorld(t, c.setup)
				w.policy.Workspace = w.path(cmp.Or(c.workspace, "ws"))
				if c.writable != "" {
					w.policy.Write = []string{w.path(c.writable)}
				}
				out := ""
				for _, script := range c.runs {
					out += run(w, planting+script)
				}
				out += w.host("cd " + cmp.Or(c.in, "ws") + " || exit 0; git status || true\n" +
					"git commit --allow-empty -m next || true")
				if _, err := os.Stat(w.path("ran")); (err == nil) != (protection == "none") {
					t.Fatalf("ran: %v\n%s", err == nil, out)
				}
			})
		}
	}
}

func TestASweepSetsAsideNewSettingsAndPutsLinksBack(t *testing.T) {
	const script = `mkdir -p .claude/a .vscode src/.claude; touch .mcp.json .claude/a/b src/.claude/a
		touch .vscode/tasks.json .vscode/extensions.json; ln -s src .codex; ln -sf other .envrc`
	const state = "find . -type f -o -type l | LC_ALL=C sort; readlink .envrc"
	for protection, want := range map[string]string{
		"none": "./.claude/a/b ./.codex ./.envrc ./.mcp.json ./.vscode/extensions.json ./.vscode/tasks.json ./env " +
			"./src/.claude/a other ",
		"mounts and a sweep": "./.claude.blocked-by-glovebox/a/b ./.envrc ./.mcp.json.blocked-by-glovebox " +
			"./.vscode/extensions.json ./.vscode/tasks.json.blocked-by-glovebox ./env ./src/.claude/a env ",
	} {
		w := newWorld(t, "mkdir ws; touch ws/env; ln -s env ws/.envrc")
		protections[protection](w, script)
		w.hostSees(state, strings.ReplaceAll(want, " ", "\n"))
	}
}

// Git cannot run or read such a folder, and stops.
func TestNoFolderStaysInPlaceOfOneOfGitsFiles(t *testing.T) {
	for _, name := range []string{"hooks/pre-commit", "commondir"} {
		for protection, run := range protections {
			w := newWorld(t, "repo ws; rm -r ws/.git/hooks")
			run(w, "mkdir -p .git/"+name)
			out := w.host("git -C ws commit -q --allow-empty -m next 2>&1 && echo committed || true")
			if (out == "committed\n") == (protection == "none") {
				t.Errorf("%s, with %s: %s", name, protection, out)
			}
		}
	}
}

// If it did, a program could learn of the host's files from what it is refused.
func TestWhatIsProtectedDoesNotDependOnWhatLiesOutside(t *testing.T) {
	for setup, control := range map[string]string{
		"git config core.hooksPath $W/out/link":           "git config core.hooksPath in/link",
		"git config include.path $W/out/config":           "git config include.path ../in/config",
		"mkdir .git/modules; ln -s $W/out .git/modules/m": "mv in .git/modules",
	} {
		w := newWorld(t, "git init -q ws; mkdir out; cd ws; "+setup)
		paths := func() []string { return git.Inspect(git.Options{Workspace: w.path("ws")}).Paths() }
		before := paths()
		w.host("ln -s $W/ws/h out/link; git config -f out/config core.hooksPath $W/ws/h")
		if after := paths(); !slices.Equal(before, after) {
			t.Errorf("%s: %q, and then %q", setup, before, after)
		}
		if w.host("cp -a out ws/in; cd ws; " + control); !slices.Contains(paths(), w.path("ws/h")) {
			t.Errorf("%s: the control has %q", control, paths())
		}
	}
}

func TestOverlappingSweepsLeaveNoHook(t *testing.T) {
	w := newWorld(t, "repo ws; git -C ws config core.hooksPath h")
	begin := func() *workspace.Sweep {
		view, err := w.view().Prepared(true)
		w.must(err)
		return view.Guard(policy.Network{}).Sweep()
	}
	first := begin()
	w.host("mkdir ws/h")
	second := begin()
	first.Finish()
	w.host("mkdir ws/h")
	second.Finish()
	w.hostSees("test -e h || mkdir h", "")
	begin().Finish()
	w.hostSees("ls -d h; ls | grep -c blocked-by-glovebox", "h\n2\n")
}
