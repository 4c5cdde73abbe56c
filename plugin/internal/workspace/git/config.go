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

const maxIncludeDepth = 10 // git's own

// A source is a config file and how git comes to read it.
type source struct {
	path              string
	gitDir            string // for includeIf
	inactive, trusted bool
	parents           []string
}

// readGlobal returns the system's and the user's settings, weakest first.
func (in *inspector) readGlobal(gitDir string) []setting {
	if in.home == "" {
		return nil
	}
	var settings []setting
	read := func(path string, inactive bool) {
		settings = in.readConfig(settings, source{path: path, gitDir: gitDir, inactive: inactive, trusted: true})
	}
	// The usual files are protected even when a variable overrides them,
	// since the user's next shell may not have it.
	noSystem := slices.Contains([]string{"1", "true", "yes", "on"}, strings.ToLower(os.Getenv("GIT_CONFIG_NOSYSTEM")))
	read(cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), systemConfig()), noSystem)
	named, overridden := os.LookupEnv("GIT_CONFIG_GLOBAL")
	read(in.xdg("config"), overridden)
	read(join(in.home, ".gitconfig"), overridden)
	read(named, false)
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
		settings = in.readConfig(nil, source{path: path, gitDir: dir})
		in.configs[path] = settings
	}
	return settings
}

// readConfig protects a file and all that it includes, and appends their
// settings. It follows every includeIf, since a program can switch branches.
func (in *inspector) readConfig(settings []setting, src source) []setting {
	file := in.protect(src.path)
	if slices.Contains(src.parents, file.path) || len(src.parents) > maxIncludeDepth {
		return settings
	}
	writable := in.roots.hold(file.path)
	parsed, err := parse(in.read(file))
	// Git refuses to run at all with a bad file. A tenant is not told of one
	// outside its own folders, as that would show which files exist.
	// Nor does a nested repository's count: a fixture would stop every later call.
	top := filepath.Dir(src.gitDir)
	nested := src.gitDir != "" && in.roots.hold(top) && !slices.Contains(in.roots, top)
	if err != nil && !nested && (writable || in.home != "") {
		in.fail("%q: %w; mend that file (git config --list --file shows the fault) or move it away", file.path, err)
	}
	if !in.spend(len(parsed)) {
		return settings
	}
	for _, s := range parsed {
		s.file, s.inactive, s.trusted = file.path, src.inactive, src.trusted && !writable && !file.steered
		settings = append(settings, s)

		condition, conditional := between(s.key, "includeif.", ".path")
		if s.value == "" || !conditional && s.key != "include.path" {
			continue
		}
		dir, _ := filepath.Split(src.path)
		settings = in.readConfig(settings, source{
			path:     in.expand(dir, s.value),
			gitDir:   src.gitDir,
			inactive: s.inactive || conditional && !in.holds(condition, file.path, src.gitDir),
			trusted:  s.trusted,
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

// expand returns the path that a setting's value names, or "".
func (in *inspector) expand(dir, value string) string {
	value = strings.TrimPrefix(value, ":(optional)")
	if name, ok := strings.CutPrefix(value, "~"); ok {
		dir = in.home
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
	if value == "" || dir == "" && !filepath.IsAbs(value) {
		return ""
	}
	return join(dir, value)
}

// holds evaluates an includeIf condition. Only gitdir conditions can hold.
func (in *inspector) holds(condition, file, gitDir string) bool {
	kind, pattern, _ := strings.Cut(condition, ":")
	flags, known := map[string]string{"gitdir": "(?s)", "gitdir/i": "(?si)"}[kind]
	if !known || !in.spend(len(pattern)) {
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
	glob := strings.NewReplacer(`\*\*/`, `(.*/)?`, `\*\*`, `.*`, `\*`, `[^/]*`, `\?`, `[^/]`, `\[!`, `[^`, `\[\^`, `[^`, `\[`, `[`, `\]`, `]`)
	expr := regexp.QuoteMeta(strings.TrimSuffix(filepath.ToSlash(base), "/")) + glob.Replace(regexp.QuoteMeta(pattern))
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
