package git

import (
	"cmp"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

const (
	maxIncludeDepth = 10  // git's own
	maxIncludes     = 200 // files that one config file takes in, however indirectly

	// unreadKey stands among the settings for those that could not be read. No file can hold such a key.
	unreadKey = "?"
)

// A source is a config file and how git comes to read it.
type source struct {
	path     string
	gitDir   string // for includeIf
	local    bool   // it is a git folder's own
	inactive bool
	parents  []string // the files that include it
	included *int     // counts the includes of the topmost of those
}

// readGlobal returns the system's and the user's settings, weakest first.
func (in *inspector) readGlobal(gitDir string) []setting {
	if in.home == "" {
		return nil
	}
	var settings []setting
	read := func(path string, inactive bool) {
		settings = in.readConfig(settings, source{path: path, gitDir: gitDir, inactive: inactive, included: new(0)})
	}
	// The usual files are protected even when a variable overrides them,
	// since the user's next shell may not have it.
	noSystem := slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(os.Getenv("GIT_CONFIG_NOSYSTEM")))
	read(cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), systemConfig()), noSystem)
	named, overridden := os.LookupEnv("GIT_CONFIG_GLOBAL")
	read(in.xdg("config"), overridden)
	read(join(in.home, ".gitconfig"), overridden)
	if named != "" {
		read(named, false)
	}
	return settings
}

func (in *inspector) xdg(name string) string {
	return filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), join(in.home, ".config")), "git", name)
}

// readLocal returns the settings in one of a repository's own files.
func (in *inspector) readLocal(dir, name string) []setting {
	path := join(dir, name)
	settings, known := in.configs[path]
	if !known {
		settings = in.readConfig(nil, source{path: path, gitDir: dir, local: true, included: new(0)})
		in.configs[path] = settings
	}
	return settings
}

// readConfig protects a file and all that it includes, and appends their
// settings. It follows every includeIf, since a program can switch branches.
func (in *inspector) readConfig(settings []setting, src source) []setting {
	protect := in.protect
	if src.local {
		protect = in.judge
	}
	file := protect(src.path)
	if file.isFile() && in.roots.hold(file.path) {
		in.Configs = append(in.Configs, file.path)
	}
	if file.path != "" && file.info == nil || slices.Contains(src.parents, file.path) {
		return settings
	}
	if *src.included++; file.path == "" || len(src.parents) > maxIncludeDepth || *src.included > maxIncludes {
		return append(settings, setting{key: unreadKey})
	}
	text, ok := in.read(file)
	parsed, err := parse(text)
	if !ok || err != nil {
		settings = append(settings, setting{key: unreadKey})
	}
	if !in.spend(len(parsed)) {
		return settings
	}
	for _, s := range parsed {
		s.file, s.inactive = file.path, src.inactive
		settings = append(settings, s)

		condition, conditional := between(s.key, "includeif.", ".path")
		if s.value == "" || !conditional && s.key != "include.path" {
			continue
		}
		dir, _ := filepath.Split(src.path)
		settings = in.readConfig(settings, source{
			path:     in.expand(s, dir, s.value),
			gitDir:   src.gitDir,
			inactive: s.inactive || conditional && !in.conditionHolds(condition, file.path, src.gitDir),
			included: src.included,
			parents:  append(slices.Clip(src.parents), file.path),
		})
	}
	return settings
}

func between(text, prefix, suffix string) (string, bool) {
	text, starts := strings.CutPrefix(text, prefix)
	text, ends := strings.CutSuffix(text, suffix)
	return text, starts && ends
}

// expand returns the path that value, which is all or part of the setting s, names from dir, or "".
func (in *inspector) expand(s setting, dir, value string) string {
	value = strings.TrimPrefix(value, ":(optional)")
	if name, ok := strings.CutPrefix(value, "~"); ok {
		dir = in.resolve(in.home).path
		if name, value, _ = strings.Cut(name, "/"); name != "" {
			if !in.spend(1000) {
				return ""
			}
			account, err := user.Lookup(name)
			if err != nil {
				return ""
			}
			dir = account.HomeDir
		}
		value = "./" + value
	}
	return in.named(s.file, dir, value)
}

// conditionHolds evaluates an includeIf condition. Only gitdir conditions can hold.
func (in *inspector) conditionHolds(condition, file, gitDir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	flags, known := map[string]string{"gitdir": "(?s)", "gitdir/i": "(?si)"}[kind]
	if !known || len(pattern) > maxPath || !in.spend(stepsPerCall*len(pattern)) {
		return false
	}
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	base := ""
	switch {
	case strings.HasPrefix(pattern, "~/"):
		base, pattern = in.resolve(in.home).path, pattern[1:]
	case strings.HasPrefix(pattern, "./"):
		base, pattern = filepath.Dir(file), pattern[1:]
	case !filepath.IsAbs(pattern):
		pattern = "**/" + pattern
	}
	glob := strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`,
		`\[!`, `[^`, `\[\^`, `[^`, `\[`, `[`, `\]`, `]`)
	base = strings.TrimSuffix(filepath.ToSlash(base), "/")
	expr := regexp.QuoteMeta(base) + glob.Replace(regexp.QuoteMeta(pattern))
	matched, _ := regexp.MatchString(flags+"^"+expr+"$", filepath.ToSlash(gitDir))
	return matched
}

// last returns the setting that decides key.
func last(settings []setting, key string) (setting, bool) {
	for _, s := range slices.Backward(settings) {
		if s.key == key && !s.inactive {
			return s, true
		}
	}
	return setting{}, false
}
