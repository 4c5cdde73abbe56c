package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/usertext"
)

const maxFileSize = 1 << 20

// Load reads the config file, and lays the flags over it. With an error it still returns what it could read, if that
// includes the tenants' credentials, so that a mistake elsewhere in the file does not keep a revoked token alive.
func (fl *Flags) Load() (*Settings, error) {
	s := new(fl.defaults)
	s.KeepHome = os.Getenv("CI") == ""
	s.DrainTime.Duration = 30 * time.Second
	text, err := s.readFile(cmp.Or(fl.given.File, os.Getenv("GLOVEBOX_CONFIG")))
	if err != nil {
		return nil, err
	}
	if err := s.parse(text); err != nil {
		return accessOnly(s.File, text), err
	}
	s.makeAbsolute(filepath.Dir(s.File))
	// A flag adds to the lists that restrict, so that it never lifts a restriction by accident.
	given, added := fl.stripPluses(s)
	overlay(s, &given, fl.has, append(added, "hide", "deny_net")...)
	s.makeAbsolute(".")
	s.Backend = strings.ToLower(strings.TrimSpace(s.Backend))
	if s.StateDir == "" {
		if s.StateDir, err = s.defaultStateDir(); err != nil {
			return s, err
		}
	}
	s.NoHints = fl.NoHints
	for _, pattern := range s.Hide {
		if !s.NoHints && s.Listen == "" && s.isMistakenHide(pattern, slices.Contains(fl.given.Hide, pattern)) {
			fmt.Fprintf(os.Stderr, "glovebox: --hide %q names nothing in the workspace, so it hides nothing; "+
				"write one path, such as .env, with no list, variable or !\n", pattern)
		}
	}
	s.locate = func(key string) string {
		if fl.has(key) {
			return "--" + flagName(key)
		}
		return s.position(key) + ": " + key
	}
	found := errorList{locate: s.locate}
	s.policy(&found)
	s.publishedPorts(&found)
	found.addIf(s.Backend == "native" && s.Image != "" && fl.has("image"), "image", needsContainer)
	s.check(&found)
	return s, errors.Join(found.all...)
}

// stripPluses returns the flags' values without the + that may begin one, and the keys whose flags had that: they add
// to the config's list, where others replace it. It also sets s.listed.
func (fl *Flags) stripPluses(s *Settings) (given Settings, keys []string) {
	given = fl.given
	for key, lists := range map[string][2]*[]string{
		"read": {&s.Read, &given.Read}, "write": {&s.Write, &given.Write}, "env": {&s.Env, &given.Env},
		"allow_net": {&s.AllowNet, &given.AllowNet}, "allow_package": {&s.AllowPackage, &given.AllowPackage},
	} {
		inFile, values := *lists[0], slices.Clone(*lists[1])
		for i, value := range values {
			if rest, adds := strings.CutPrefix(value, "+"); adds && rest != "" {
				values[i], keys = rest, append(keys, key)
			}
		}
		*lists[1] = values
		if len(inFile) > 0 && len(values) == 0 {
			s.listed = append(s.listed, flagName(key))
		}
	}
	slices.Sort(s.listed)
	return given, keys
}

// isMistakenHide reports whether a pattern seems meant to hide something, and does not. A config serves many
// workspaces, so there it is no mistake to name what this one lacks.
func (s *Settings) isMistakenHide(pattern string, isFlag bool) bool {
	absent := func(path string) bool {
		_, err := os.Lstat(absolute(s.Workspace, path))
		return errors.Is(err, fs.ErrNotExist)
	}
	switch {
	case strings.HasPrefix(pattern, "!"):
		return absent(pattern)
	case strings.ContainsAny(pattern, "*?"):
		return false
	case isFlag || strings.ContainsAny(pattern, ",$"):
		return absent(pattern)
	}
	// In a .gitignore, a leading slash would mean the workspace.
	return strings.HasPrefix(pattern, "/") && absent(pattern) && !absent("."+pattern)
}

// readFile sets s.File and returns its text: the named config or, with no name, the user's if there is one.
func (s *Settings) readFile(named string) ([]byte, error) {
	path := named
	if path == "" {
		dir, err := os.UserConfigDir()
		if err != nil {
			return nil, nil //nolint:nilerr // A user with no home has no config.
		}
		path = filepath.Join(dir, "glovebox", "config.toml")
	}
	s.File = absolute(".", path)
	text, err := readText(s.File)
	if err == nil || named == "" && errors.Is(err, fs.ErrNotExist) {
		return text, nil
	}
	return nil, fmt.Errorf("cannot read the config: %w; correct --config or GLOVEBOX_CONFIG", err)
}

// readText reads a small file that an editor may have given a byte order mark.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(usertext.Reader(file), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB", path)
	}
	return text, err
}

// overlay copies each setting that was given. The lists that additive names are joined instead.
func overlay[T any](to, from *T, given func(key string) bool, additive ...string) {
	for key, field := range keysOf[T]() {
		if !given(key) {
			continue
		}
		target := reflect.ValueOf(to).Elem().FieldByIndex(field.Index)
		value := reflect.ValueOf(from).Elem().FieldByIndex(field.Index)
		if slices.Contains(additive, key) {
			value = reflect.ValueOf(slices.Concat(target.Interface().([]string), value.Interface().([]string)))
		}
		target.Set(value)
	}
}

// makeAbsolute makes every path on the host absolute, from dir.
func (s *Settings) makeAbsolute(dir string) {
	s.Run.makeAbsolute(dir)
	makePathsAbsolute(dir, &s.StateDir, &s.AuditLog, &s.TLSCert, &s.TLSKey, &s.Kubernetes.Kubeconfig)
	for name, secret := range s.Secrets {
		makePathsAbsolute(dir, &secret.File)
		s.Secrets[name] = secret
	}
	for name, tenant := range s.Tenants {
		tenant.makeAbsolute(dir)
		makePathsAbsolute(dir, &tenant.TokenFile)
		s.Tenants[name] = tenant
	}
}

func (r *Run) makeAbsolute(dir string) {
	makePathsAbsolute(dir, &r.Workspace, &r.CAFile)
	for _, list := range [][]string{r.Read, r.Write} {
		for i := range list {
			makePathsAbsolute(dir, &list[i])
		}
	}
	for i, path := range r.Hide {
		r.Hide[i] = expandHome(path)
	}
	r.Python = expandHome(r.Python)
	if archive, ok := strings.CutPrefix(r.Image, "docker-archive:"); ok {
		r.Image = "docker-archive:" + absolute(dir, archive)
	}
}

func makePathsAbsolute(dir string, paths ...*string) {
	for _, path := range paths {
		if *path != "" && *path != "-" {
			*path = absolute(dir, *path)
		}
	}
}

func expandHome(path string) string {
	rest, tilde := strings.CutPrefix(path, "~")
	if home, err := os.UserHomeDir(); err == nil && tilde && (rest == "" || os.IsPathSeparator(rest[0])) {
		return home + rest
	}
	return path
}

func absolute(dir, path string) string {
	if path = expandHome(path); !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
