package git

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/policy"
)

// MaxContent is the most bytes of a file that is judged by its content.
const MaxContent = 1 << 20

// CheckContent decides whether a file whose Ruling was ByContent may hold text, and returns what to install.
func (g *Guard) CheckContent(path, text string) (Content, error) {
	in := g.inspector()
	r, file := g.role(in, path), in.at(path)
	content := Content{Path: path, Text: text, Mode: 0o644}
	if original := in.at(g.original(path)); r.kind == ordinary {
		if same, ok := in.read(original); !ok || same != text {
			return content, deny(path, policy.Refuse(obeyedByGit, path).Reason)
		}
		content.Mode = original.info.Mode().Perm()
		return content, nil
	}
	old, ok := in.read(file)
	// An undo first removes a folder that is in the way.
	if file.info != nil && !ok && (g.undo == nil || !file.isDir()) || len(text) > MaxContent {
		return content, deny(path, "it is too large to judge, or is not a plain file; change it on the host")
	}
	if ok {
		content.Mode = file.info.Mode().Perm()
	}
	if r.kind == hook {
		content.Mode |= 0o111
	}
	if r.kind == config && strings.Contains(text, policy.HiddenValue) && policy.Mask(policy.GitConfig, old) != old {
		if content.Text, ok = policy.Unmask(old, text); !ok {
			return content, deny(path, "a line with "+policy.HiddenValue+" stands for a secret, and can only be kept "+
				"or removed; change it on the host")
		}
	}
	err := g.checkText(in, r, path, old, content.Text)
	if err == nil && isReferrer(path) {
		_, err = g.checkPlan(plan{written: []Content{content}, replaces: true})
	}
	return content, err
}

func (g *Guard) checkText(in *inspector, r role, path, old, text string) error {
	switch r.kind {
	case config:
		return g.checkConfig(r.dir, path, old, text)
	case dotGit:
		if target := pathAfter(pointerPrefix, text); target != "" {
			return g.checkPointer(in, path, old, target)
		}
		return nil
	case commondir:
		if strings.TrimRight(text, "\r\n") == "../.." && isWorktreeDir(r.dir) && !isDotGit(r.dir) &&
			g.isGitFolder(in, filepath.Dir(filepath.Dir(r.dir))) {
			return nil
		}
		return deny(path, "it would have git on the host obey another folder; make worktrees with git worktree add")
	case hook:
		// The user's own hook is not to be replaced, even by a harmless one.
		name := filepath.Base(path)
		if policy.IsLFSHook(name, text) && (old == "" || policy.IsLFSHook(name, old)) {
			return nil
		}
	}
	return deny(path, policy.Refuse("git on the host runs its hooks", join(r.dir, "hooks")).Reason)
}

const pointerPrefix = "gitdir: "

// pathAfter returns what git makes of a file that holds one path after a prefix, or "".
func pathAfter(prefix, text string) string {
	if path, ok := strings.CutPrefix(text, prefix); ok {
		return beforeNUL(strings.TrimRight(path, "\r\n"))
	}
	return ""
}

// checkPointer judges the work tree that a ".git" file or link makes. It leads to target, and its text was old.
func (g *Guard) checkPointer(in *inspector, path, old, target string) error {
	top := filepath.Dir(path)
	dir := in.walk(join(top, target), walkOptions{confined: true}).path
	// Git writes it again for a submodule, and after a move. One that leads out is refused as a reference.
	if old = pathAfter(pointerPrefix, old); dir == "" || old != "" && in.resolve(join(top, old)).path == dir {
		return nil
	}
	return g.checkWorkTree(in, top,
		slices.Concat(in.ownSettings, in.readLocal(sharedDir(dir), "config"), in.readLocal(dir, "config.worktree")))
}

// checkWorkTree refuses to make top a work tree if the user's settings would have git run a file that is there already.
func (g *Guard) checkWorkTree(in *inspector, top string, local []setting) error {
	in.Protected = &policy.Protected{}
	in.protectNamed(slices.Concat(in.global, local), "", top)
	for _, path := range in.Protected.Paths() {
		if in.exists(path) && g.layout.Protected.Check(policy.Files{}, path, policy.Edit).Allowed {
			return deny(join(top, ".git"), "git on the host would then run "+shown(path)+"; remove that first")
		}
	}
	return nil
}

// checkConfig allows a new text for a config if each setting that it changes can run nothing. The others must keep
// their order too, since the last one of a key decides.
func (g *Guard) checkConfig(gitDir, path, oldText, newText string) error {
	old, oldErr := parse(oldText)
	settings, err := parse(newText)
	if oldErr != nil || err != nil || strings.ContainsRune(newText, 0) {
		return deny(path, "it is not valid git config, so it cannot be judged; mend it on the host")
	}
	refuse := func(s setting, why string) error {
		return deny(path, "the setting "+shown(policy.GitKey(s.key))+" is refused: "+why)
	}
	const unknown = "git on the host obeys it, and it is not known to run nothing; pass it to one command with " +
		"git -c, or set it on the host"
	own := g.layout.own[gitDir]
	isFixed := func(s setting) bool {
		value := policy.GitSetting(s.key, s.value)
		return value == policy.GitUnsafe || own && (value == policy.GitNested || value == policy.GitWorkTree)
	}
	// A branch, a remote or a submodule goes with all its settings.
	isNeeded := func(s setting) bool {
		section, _, _ := strings.Cut(s.key, ".")
		return own && isFixed(s) && !slices.Contains([]string{"branch", "remote", "submodule"}, section)
	}
	known, hasFixed := map[setting]bool{}, slices.ContainsFunc(old, isFixed)
	for _, s := range old {
		known[s] = true
		if policy.GitSetting(s.key, s.value) == policy.GitURL {
			known[setting{value: s.value}] = true // A remote may be renamed.
		}
	}
	for _, s := range settings {
		why := ""
		switch value := policy.GitSetting(s.key, s.value); {
		case isFixed(s):
			at := slices.Index(old, s)
			if at < 0 {
				return refuse(s, unknown)
			}
			if dropped := slices.IndexFunc(old[:at], isNeeded); dropped >= 0 {
				return refuse(old[dropped], unknown)
			}
			old = old[at+1:]
		case known[s], value == policy.GitRemote && (s.value == "." || policy.IsGitRemoteName(s.value)):
		case value == policy.GitWorkTree:
			if hasFixed {
				why = "the repository has settings that could run something from its work tree"
			}
		case (value == policy.GitURL || value == policy.GitRemote) && !known[setting{value: s.value}]:
			why = g.checkURL(s.value)
		}
		if why != "" {
			return refuse(s, why)
		}
	}
	if dropped := slices.IndexFunc(old, isNeeded); dropped >= 0 {
		return refuse(old[dropped], unknown)
	}
	return nil
}

// checkURL returns why the host's git must not be sent to a URL, or "". One that is a path is judged as a reference.
func (g *Guard) checkURL(url string) string {
	// An undo puts back what was there, whatever the rules for the network are now.
	if verdict := g.network.CheckGitURL(url); !verdict.Allowed && g.undo == nil {
		return "git on the host would connect to that URL, and " + verdict.Reason
	}
	return ""
}
