package git

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// passedKeys are the only global settings that reach a sandbox: who the user
// is, and what decides which files git shows as changed.
const passedKeys = `user.name user.email author.name author.email committer.name committer.email
init.defaultbranch core.autocrlf core.eol core.safecrlf core.filemode core.symlinks core.ignorecase
core.precomposeunicode core.quotepath core.trustctime core.checkstat status.showuntrackedfiles
status.renames diff.renames diff.ignoresubmodules`

const passedVariables = "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL"

const maxValue = 1024 // bytes in a passed setting

// env returns git's environment, and mounts the files that it names.
func (in *inspector) env(gitDir string) []string {
	var env []string
	count := 0
	add := func(key, value string) {
		env = append(env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, key))
		env = append(env, fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, value))
		count++
	}
	// An engine may show the files under another owner.
	add("safe.directory", "*")
	// Whatever git leaves running is killed when the program ends.
	add("gc.auto", "0")
	add("maintenance.auto", "false")
	add("core.fsmonitor", "false")

	if in.home != "" {
		// The environment outranks a repository's config, so it keeps quiet
		// wherever that speaks.
		local := in.visibleSettings(gitDir)
		unset := func(key string) bool { _, ok := last(local, key); return !ok }
		for key := range strings.FieldsSeq(passedKeys) {
			s, ok := last(in.global, key)
			if ok && unset(key) && len(s.value) <= maxValue && utf8.ValidString(s.value) {
				add(key, s.value)
			}
		}
		for _, file := range [][2]string{{"core.excludesfile", "ignore"}, {"core.attributesfile", "attributes"}} {
			if !unset(file[0]) {
				continue
			}
			if path := in.mountGlobalFile(file[0], file[1]); path != "" {
				add(file[0], hostpath.InGuest(path))
			}
		}
		for name := range strings.FieldsSeq(passedVariables) {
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
	settings := slices.Concat(in.readLocal(in.commonDir(gitDir), "config"), in.readLocal(gitDir, "config.worktree"))
	return slices.DeleteFunc(settings, func(s setting) bool { return !in.roots.hold(s.file) })
}

// mountGlobalFile makes the file that a global key names readable inside, and returns its path, or "". No program has a
// say in the mount, since no path that one has touched leads out of the roots.
func (in *inspector) mountGlobalFile(key, defaultName string) string {
	path := in.xdg(defaultName)
	if s, ok := last(in.global, key); ok {
		path = in.expand(s, "", s.value)
	}
	file := in.resolve(path)
	if !file.isFile() || !utf8.ValidString(file.path) {
		return ""
	}
	mount := backend.Mount{Path: file.path, Access: backend.ReadOnly}
	if !in.roots.hold(file.path) && !slices.Contains(in.outside, mount) {
		in.outside = append(in.outside, mount)
	}
	return file.path
}
