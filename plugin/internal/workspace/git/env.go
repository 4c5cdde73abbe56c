package git

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// passedKeys are the only global settings that reach a sandbox: who the user
// is, and what decides which files git shows as changed.
const passedKeys = `user.name user.email author.name author.email committer.name committer.email
init.defaultbranch core.autocrlf core.eol core.safecrlf core.filemode core.symlinks core.ignorecase
core.precomposeunicode core.quotepath core.trustctime core.checkstat status.showuntrackedfiles
status.renames diff.renames diff.ignoresubmodules`

const maxValue = 1024 // bytes in a passed setting

// env returns git's environment, and mounts the files that it names.
func (in *inspector) env(gitDir string) []string {
	var env []string
	count := 0
	set := func(key, value string) {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, value))
		count++
	}
	// An engine may show the files under another owner.
	set("safe.directory", "*")
	// Whatever git leaves running is killed when the program ends.
	set("gc.auto", "0")
	set("maintenance.auto", "false")
	set("core.fsmonitor", "false")

	if in.home != "" {
		// The environment outranks a repository's config, so it keeps quiet
		// wherever that speaks.
		local := in.visibleSettings(gitDir)
		unset := func(key string) bool { _, ok := last(local, key); return !ok }
		for key := range strings.FieldsSeq(passedKeys) {
			if s, ok := last(in.global, key); ok && unset(key) && len(s.value) <= maxValue {
				set(key, s.value)
			}
		}
		for _, file := range [][2]string{{"core.excludesfile", "ignore"}, {"core.attributesfile", "attributes"}} {
			if !unset(file[0]) {
				continue
			}
			if path := in.mountGlobalFile(file[0], file[1]); path != "" {
				set(file[0], hostpath.InGuest(path))
			}
		}
		for _, name := range []string{"GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"} {
			if value := os.Getenv(name); value != "" {
				env = append(env, name+"="+value)
			}
		}
	}
	return append(env, fmt.Sprintf("GIT_CONFIG_COUNT=%d", count))
}

// visibleSettings returns the repository's settings that git can read inside.
func (in *inspector) visibleSettings(gitDir string) []setting {
	if !in.resolve(gitDir).isDir() {
		return nil
	}
	common := gitDir
	if path := in.pointer(in.resolve(join(gitDir, "commondir")), gitDir, ""); path != "" {
		common = in.resolve(path).path
	}
	settings := slices.Concat(in.configs[join(common, "config")], in.configs[join(gitDir, "config.worktree")])
	return slices.DeleteFunc(settings, func(s setting) bool { return !in.roots.hold(s.file) })
}

// mountGlobalFile makes the file that a global key names readable inside, and
// returns its path. It returns "" if a program had a say in which file that is.
func (in *inspector) mountGlobalFile(key, defaultName string) string {
	path, trusted := in.xdg(defaultName), true
	if s, ok := last(in.global, key); ok {
		path, trusted = in.expand("", s.value), s.trusted
	}
	file := in.resolve(path)
	switch {
	case !file.isFile():
		return ""
	case in.roots.hold(file.path):
	case trusted && !file.steered:
		in.outside = append(in.outside, backend.Mount{Path: file.path, Access: backend.ReadOnly})
	default:
		return ""
	}
	return file.path
}
