package git

import (
	"fmt"
	"os"
	"strings"

	"github.com/glovebox-sh/glovebox/policy"
)

// passedKeys are the only global settings that reach a sandbox: who the user
// is, and what decides which files git shows as changed.
const passedKeys = `user.name user.email author.name author.email committer.name committer.email
init.defaultbranch core.autocrlf core.eol core.safecrlf core.filemode core.symlinks core.ignorecase
core.precomposeunicode core.quotepath core.trustctime core.checkstat status.showuntrackedfiles
status.renames diff.renames diff.ignoresubmodules pull.rebase pull.ff push.default push.autosetupremote`

const passedVariables = "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL"

// An engine may show the files under another owner, and whatever git leaves running is killed when the program ends.
// No variable's name holds KEY, since programs strip such names.
const forcedSettings = "GIT_CONFIG_PARAMETERS='safe.directory=*' 'gc.auto=0' 'maintenance.auto=false' " +
	"'core.fsmonitor=false'"

var (
	valueEscaper   = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	patternEscaper = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `, "\n", "?")
)

// User is what a sandbox gets of the user's own settings.
type User struct {
	// These are the texts of three files.
	config, ignore, attributes string
	env                        []string
}

func (in *inspector) user() User {
	u := User{env: []string{forcedSettings}, config: assignment("safe.directory", "*")}
	for key := range strings.FieldsSeq(passedKeys) {
		if s, ok := last(in.global, key); ok {
			u.config += assignment(key, s.value)
		}
	}
	// The filter is required, so where git-lfs is missing a commit fails, and does not store the raw file.
	_, hasClean := last(in.global, "filter.lfs.clean")
	if _, hasProcess := last(in.global, "filter.lfs.process"); hasClean || hasProcess || in.home == "" {
		for _, s := range policy.GitLFS() {
			u.config += assignment(s[0], s[1])
		}
	}
	if in.home == "" {
		return u
	}
	u.ignore = in.globalFile("core.excludesfile", "ignore")
	u.attributes = in.globalFile("core.attributesfile", "attributes")
	for name := range strings.FieldsSeq(passedVariables) {
		if value := os.Getenv(name); value != "" {
			u.env = append(u.env, name+"="+value)
		}
	}
	return u
}

// globalFile returns the text of the file that a global key names. No program has a say in which that is, since no
// path that one has touched leads out of the roots.
func (in *inspector) globalFile(key, defaultName string) string {
	path := in.xdg(defaultName)
	if s, ok := last(in.global, key); ok {
		path = in.expand(s, "", s.value)
	}
	text, _ := in.read(in.resolve(path))
	return text
}

// Ignoring returns the settings with more files that git is to pass over. Their paths start at the work tree.
func (u User) Ignoring(paths []string) User {
	for _, path := range paths {
		u.ignore += "\n/" + patternEscaper.Replace(path) + "\n"
	}
	return u
}

// Files returns, by name, the files that git needs in a folder which the sandbox shows at dir.
func (u User) Files(dir string) map[string]string {
	config := u.config + assignment("core.excludesfile", dir+"/ignore") +
		assignment("core.attributesfile", dir+"/attributes")
	return map[string]string{"config": config, "ignore": u.ignore, "attributes": u.attributes}
}

// Env returns the variables with which git takes the Files in dir for the system's, so that any other config outranks
// them, as it does outside.
func (u User) Env(dir string) []string {
	return append([]string{"GIT_CONFIG_SYSTEM=" + dir + "/config", "GIT_CONFIG_NOSYSTEM=0"}, u.env...)
}

// assignment spells one setting as a config file has it. Its key's subsection, if any, is one plain word.
func assignment(key, value string) string {
	dot := strings.LastIndex(key, ".")
	return fmt.Sprintf("[%s]\n\t%s = \"%s\"\n", key[:dot], key[dot+1:], valueEscaper.Replace(value))
}
