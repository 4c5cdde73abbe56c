//go:build unix

package git

import (
	"os"
	"testing"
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
	for _, c := range []struct {
		name, setup string
		runs        []string
		in          string // where the host commits, if not in ws
		workspace   string
		writable    string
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
		{name: "extra root", setup: "mkdir ws; repo extra", writable: "extra",
			runs: []string{"config ../extra/.git/config"}, in: "extra"},
	} {
		t.Run(c.name, func(t *testing.T) {
			for _, protected := range []bool{false, true} {
				w := newWorld(t, c.setup)
				if c.workspace != "" {
					w.opts.Workspace = w.path(c.workspace)
				}
				if c.writable != "" {
					w.opts.Writable = []string{w.path(c.writable)}
				}
				out := ""
				for _, script := range c.runs {
					l := w.inspect()
					if !protected {
						l = Layout{Outside: l.Outside, Env: l.Env}
					}
					l = l.Prepare()
					text, _ := w.run(bubblewrap, l, planting+script)
					out += text
					w.sweep(l)
				}
				if c.in == "" {
					c.in = "ws"
				}
				out += w.host("cd " + c.in + "; git status || true; git commit --allow-empty -m next || true")
				if _, err := os.Stat(w.path("ran")); (err == nil) == protected {
					t.Fatalf("protected: %v, ran: %v\n%s", protected, err == nil, out)
				}
			}
		})
	}
}
