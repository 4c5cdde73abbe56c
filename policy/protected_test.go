//go:build unix

package policy

import (
	"strings"
	"testing"
)

func TestProtected(t *testing.T) {
	var p Protected
	p.Hold("/w/.vscode", Protection{Why: "why", Inert: []string{"extensions.json"}})
	p.Hold("/w/tools/hooks", Protection{Why: "why"})
	p.Hold("/w/clone/.husky", Protection{Why: "why", Removable: true})
	p.Hold("/w/.mcp.json", Protection{Why: "why"})
	files := Files{Write: []string{"/w", "/w/.mcp.json", "/w/tools/hooks/open"}}
	// Each letter is an Effect that is allowed: Edit, makeFile, makeDirectory, Bring, Remove and Move.
	for path, want := range map[string]string{
		"/w/a":                       "EFDBRM",
		"/w/.vscode":                 "  D R ",
		"/w/.VSCode/settings.json":   "      ",
		"/w/.vſcode/tasks.json":      "      ",
		"/w/.vs\u200ccode/x":         "      ",
		"/w/.vscode/extensions.json": "EFDBRM",
		"/w/.vscode2":                "EFDBRM",
		"/w/tools":                   "EFD R ",
		"/w/tools/hooks/a/b":         "      ",
		"/w/tools/hooks/open/a":      "EFDBRM",
		"/w/.mcp.json":               "EFDBRM",
		"/w/clone":                   "EFD RM",
		"/w/clone/.husky/a":          "    RM",
	} {
		for effect := range MoveAway + 1 {
			verdict := p.Check(files, path, effect)
			if verdict.Allowed != (want[effect] != ' ') || verdict.Allowed == strings.Contains(verdict.Reason, "host") {
				t.Errorf("%s, %c: %+v", path, "EFDBRM"[effect], verdict)
			}
		}
	}
}

func TestGitSetting(t *testing.T) {
	for setting, want := range map[string]GitValue{
		"user.name=A": GitPlain, "branch.a.b.merge=x": GitPlain, "submodule.a.update=none": GitPlain,
		"filter.lfs.process=git-lfs filter-process": GitPlain, "core.fsmonitor=false": GitPlain,
		"remote.origin.url=x": GitURL, "branch.main.remote=x": GitRemote, "core.worktree=x": GitWorkTree,
		"core.fsmonitor=x": GitUnsafe, "submodule.a.update=!x": GitUnsafe, "remote.origin.uploadpack=x": GitUnsafe,
		"filter.lfs.process=x": GitUnsafe, "filter.x.required=true": GitUnsafe, "include.path=x": GitUnsafe,
		"remote.h.test:x.fetch=x": GitUnsafe, "core.a.bare=true": GitUnsafe, "branch.merge=x": GitUnsafe,
	} {
		key, value, _ := strings.Cut(setting, "=")
		if got := GitSetting(key, value); got != want {
			t.Errorf("%s: got %v, want %v", setting, got, want)
		}
	}
}

func TestNoSettingThatNamesAProgramIsAllowed(t *testing.T) {
	for key := range strings.FieldsSeq(`alias.a browser.a.cmd browser.a.path core.alternaterefscommand core.askpass
		core.editor core.fsmonitor core.gitproxy core.hookspath core.pager core.sshcommand credential.helper
		credential.a.helper diff.external diff.a.command diff.a.textconv difftool.a.cmd filter.a.clean filter.a.process
		filter.a.smudge filter.lfs.clean gc.recentobjectshook gpg.program gpg.a.program gpg.ssh.defaultkeycommand
		hook.a.command imap.tunnel include.path includeif.a.path init.templatedir interactive.difffilter
		lfs.customtransfer.a.path lfs.extension.a.clean man.a.cmd merge.a.driver mergetool.a.cmd pager.a protocol.allow
		protocol.a.allow remote.a.receivepack remote.a.uploadpack remote.a.vcs sendemail.smtpserver sequence.editor
		submodule.a.update trailer.a.cmd uploadpack.packobjectshook url.a.insteadof`) {
		if got := GitSetting(key, "!x"); got != GitUnsafe {
			t.Errorf("%s: got %v", key, got)
		}
	}
}

func TestCheckGitURL(t *testing.T) {
	rule, err := ParseRule("good.test")
	if err != nil {
		t.Fatal(err)
	}
	network := Network{Allow: []Rule{rule}}.ForPrograms()
	for url, want := range map[string]string{
		"https://good.test/r.git": "host", "https://u:p@good.test/r": "host", "git@good.test:a/r.git": "host",
		"ssh://git@good.test:22/r": "host", "../r": "../r", "/a/b:c": "/a/b:c", "file:///a": "/a",
		"https://bad.test/r": "", "https://good.test@bad.test/": "", "https://bad.test#@good.test/": "",
		`https://bad.test\@good.test/`: "", "ssh://bad.test%2f@good.test/r": "", "[bad.test]@good.test:r": "",
		"ext::sh -c x": "", "good.test::x": "", "-oProxyCommand=x@good.test:r": "", "x://good.test/r": "",
		"~/r": "", "file://h/a": "", "file:///a/%2e%2e": "", "https://good.test:8443/r": "", "": "",
	} {
		got, verdict := GitPath(url), network.CheckGitURL(url)
		if verdict.Allowed && got == "" {
			got = "host"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q; %s", url, got, want, verdict.Reason)
		}
	}
}

func TestIsLFSHook(t *testing.T) {
	const hook = "#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { printf >&2 \"\\n%s\\n\\n\" " +
		"\"No 'git-lfs' (see x).\"; exit 2; }\ngit lfs pre-push \"$@\"\n"
	if !IsLFSHook("pre-push", hook) {
		t.Error("git-lfs's own hook is refused")
	}
	for _, text := range []string{"$(x)", "`x`", `"; x; "`, `\`, "\n"} {
		if IsLFSHook("pre-push", strings.Replace(hook, "(see x).", text, 1)) {
			t.Errorf("a hook with %q passes", text)
		}
	}
	if IsLFSHook("post-commit", hook) || IsLFSHook("pre-push", hook+"x\n") {
		t.Error("another hook passes")
	}
}
