package policy

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

// A GitValue says on what condition a program may write a setting in a git config.
type GitValue int

// The kinds of GitValue.
const (
	// GitUnsafe is a setting that could run something, or that is not known.
	GitUnsafe GitValue = iota
	// GitPlain can run nothing.
	GitPlain
	// GitNested is harmless in a nested repository. In the user's own, it would change what their push deletes.
	GitNested
	// GitURL must pass CheckGitURL, and so must GitRemote, unless it is the name of a remote.
	GitURL
	GitRemote
	// GitWorkTree is a folder, which must be writable.
	GitWorkTree
)

// gitKeys lists exact keys, with * for a subsection. It never has a whole section, since those of remotes and
// submodules also hold commands. A key with = is allowed for that value alone.
var gitKeys = map[GitValue]string{
	GitPlain: `user.name user.email author.name author.email committer.name committer.email
		core.repositoryformatversion core.bare core.filemode core.symlinks core.ignorecase core.precomposeunicode
		core.logallrefupdates core.autocrlf core.eol core.safecrlf core.quotepath core.trustctime core.checkstat
		core.longpaths core.untrackedcache core.sparsecheckout core.sparsecheckoutcone core.fsmonitor=false
		extensions.objectformat extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees
		index.sparse index.version init.defaultbranch color.ui gc.auto maintenance.auto advice.detachedhead
		commit.gpgsign=false tag.gpgsign=false status.showuntrackedfiles status.renames diff.renames
		diff.ignoresubmodules fetch.prune merge.conflictstyle merge.ff pull.ff pull.rebase push.default
		push.autosetupremote rebase.autostash rebase.autosquash rerere.enabled receive.denycurrentbranch
		log.date tag.sort branch.sort user.useconfigonly
		branch.*.merge branch.*.rebase branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base
		remote.*.fetch remote.*.tagopt remote.*.prune remote.*.promisor remote.*.partialclonefilter
		remote.*.gh-resolved submodule.active submodule.*.active submodule.*.branch submodule.*.update=checkout
		submodule.*.update=rebase submodule.*.update=merge submodule.*.update=none
		lfs.repositoryformatversion lfs.*.access lfs.*.locksverify filter.lfs.required`,
	GitNested:   `remote.*.mirror`,
	GitURL:      `remote.*.url remote.*.pushurl submodule.*.url`,
	GitRemote:   `branch.*.remote branch.*.pushremote remote.pushdefault`,
	GitWorkTree: `core.worktree`,
}

var gitValues = func() map[string]GitValue {
	values := map[string]GitValue{}
	for value, keys := range gitKeys {
		for key := range strings.FieldsSeq(keys) {
			values[key] = value
		}
	}
	for _, setting := range GitLFS() {
		values[setting[0]+"="+setting[1]] = GitPlain
	}
	return values
}()

// GitLFS returns the keys and values that git lfs install writes.
func GitLFS() [][2]string {
	return [][2]string{
		{"filter.lfs.clean", "git-lfs clean -- %f"}, {"filter.lfs.smudge", "git-lfs smudge -- %f"},
		{"filter.lfs.process", "git-lfs filter-process"}, {"filter.lfs.required", "true"},
	}
}

// GitKey returns a key with * for its subsection, which may be a URL with a secret in it.
func GitKey(key string) string {
	if first, last := strings.Index(key, "."), strings.LastIndex(key, "."); first < last {
		return key[:first] + ".*" + key[last:]
	}
	return key
}

// GitSetting classifies one setting. Its key is in lower case, but for the subsection.
func GitSetting(key, value string) GitValue {
	switch {
	case strings.HasPrefix(key, "remote.") && GitKey(key) != key && !IsGitRemoteName(key[len("remote."):]):
		// Git takes the name of a remote that has lost its URL for one.
		return GitUnsafe
	case strings.HasPrefix(key, "filter."):
		return cmp.Or(gitValues[key+"="+value], gitValues[key])
	}
	return cmp.Or(gitValues[GitKey(key)], gitValues[GitKey(key)+"="+value])
}

var (
	remoteName = lazyRegexp(`^[\pL\pN_][\pL\pN_./+@-]*$`)
	// These take far less than git does, so that git, curl and ssh cannot find another host in a URL than we do.
	webURL = lazyRegexp(`^(https?)://(?:[\w.~+=:%-]*@)?([\w.-]+|\[[\da-fA-F:]+\])(?::(\d+))?(?:/\S*)?$`)
	sshURL = lazyRegexp(`^(ssh|git)://(?:\w[\w.-]*@)?(\w[\w.-]*)(?::(\d+))?/[\w./~+-]*$`)
	scpURL = lazyRegexp(`^()(?:\w[\w.-]*@)?(\w[\w.-]+)():/?[\w.~][\w./~+-]*$`)
)

// IsGitRemoteName reports whether name could mean no other place than a remote, or a path below the work tree.
func IsGitRemoteName(name string) bool {
	return remoteName().MatchString(name) && !strings.Contains(name, "..")
}

// CheckGitURL decides whether a program may leave a URL for the host's git to fetch from or push to. It allows one
// that has a GitPath, which is for the caller to judge.
func (n Network) CheckGitURL(url string) Verdict {
	if GitPath(url) != "" {
		return Verdict{Allowed: true}
	}
	for _, form := range []*regexp.Regexp{webURL(), sshURL(), scpURL()} {
		parts := form.FindStringSubmatch(url)
		if parts == nil {
			continue
		}
		port := cmp.Or(parts[3], map[string]string{"http": "80", "https": "443", "git": "9418"}[parts[1]], "22")
		to, err := ParseEndpoint(strings.Trim(parts[2], "[]"), port)
		if err != nil {
			break
		}
		if form != webURL() && len(n.OpenPorts(to, 1)) > 0 {
			return Verdict{Allowed: true}
		}
		return n.CheckHost(to)
	}
	return Verdict{Reason: "it is neither a path nor a plain https, ssh or git URL; set it on the host"}
}

// GitPath returns the path that a remote's URL plainly names, or "".
func GitPath(url string) string {
	path, isFileURL := strings.CutPrefix(url, "file://")
	first, _, _ := strings.Cut(path, "/")
	if strings.ContainsAny(first, ":~") || isFileURL && (first != "" || strings.Contains(path, "%")) {
		return ""
	}
	return path
}

// GitHooks returns the names of the hooks that git runs, from githooks(5).
func GitHooks() []string { return slices.Clone(gitHooks) }

var gitHooks = strings.Fields(`applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist
	p4-pre-submit p4-prepare-changelist post-applypatch post-checkout post-commit post-index-change post-merge
	post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase
	pre-receive prepare-commit-msg proc-receive push-to-checkout reference-transaction sendemail-validate update`)

// lfsHook is the shape of the hooks that git-lfs writes. Their message varies, but nothing in it means anything to sh.
var lfsHook = lazyRegexp(`\A#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ (?:echo|printf) >&2` +
	`(?: "(?:[\w .,;:'()/%-]|\\n)*")+; exit 2; \}\ngit lfs ([a-z-]+) "\$@"\n?\z`)

// IsLFSHookName reports whether git-lfs writes a hook of this name.
func IsLFSHookName(name string) bool {
	return slices.Contains([]string{"pre-push", "post-checkout", "post-commit", "post-merge"}, name)
}

// IsLFSHook reports whether a hook does nothing but call git-lfs, without which a push would upload no large file.
func IsLFSHook(name, text string) bool {
	parts := lfsHook().FindStringSubmatch(text)
	return IsLFSHookName(name) && parts != nil && parts[1] == name
}
