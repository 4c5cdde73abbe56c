package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// Load reads the config file, and lays the flags over it.
func (fl *Flags) Load() (*Settings, error) {
	s := &Settings{Backend: "auto", ProgramNet: true, Packages: true, Pool: 2}
	named := cmp.Or(fl.given.File, os.Getenv("GLOVEBOX_CONFIG"))
	if s.File = named; named == "" {
		if dir, err := os.UserConfigDir(); err == nil {
			s.File = filepath.Join(dir, "glovebox", "config.toml")
		}
	}
	if s.File != "" {
		s.File = absolute(".", s.File)
		text, err := readText(s.File)
		switch {
		case err == nil:
			if err := s.parse(text); err != nil {
				return nil, err
			}
		case named != "" || !errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("cannot read the config: %w; correct --config or GLOVEBOX_CONFIG", err)
		}
	}
	s.anchor(filepath.Dir(s.File))
	fl.overlay(s)
	s.anchor(".")
	s.Backend = strings.ToLower(strings.TrimSpace(s.Backend))
	if s.StateDir == "" {
		var err error
		if s.StateDir, err = s.defaultStateDir(); err != nil {
			return nil, err
		}
	}
	for _, path := range fl.given.Hide {
		if _, err := os.Lstat(absolute(s.Workspace, path)); errors.Is(err, fs.ErrNotExist) && s.Listen == "" {
			fmt.Fprintf(os.Stderr, "glovebox: --hide %q names nothing in the workspace, so it hides nothing\n", path)
		}
	}
	return s, fl.check(s)
}

// readText reads a small file that an editor may have given a byte order mark.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB", path)
	}
	return text, err
}

func (s *Settings) parse(text []byte) error {
	var table map[string]any
	_ = toml.Unmarshal(text, &table)
	// The decoder does not say which key these types refused.
	for key, value := range table {
		if kind := map[string]pflag.Value{"memory": &size{}, "timeout": &duration{}, "max_timeout": &duration{}}[strings.ToLower(key)]; kind != nil {
			if err := kind.Set(fmt.Sprint(value)); err != nil {
				return fmt.Errorf("%s: %s: %w", s.File, key, err)
			}
		}
	}
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(s)
	if unknown := (*toml.StrictMissingError)(nil); errors.As(err, &unknown) {
		var all []error
		for _, each := range unknown.Errors {
			line, _ := each.Position()
			all = append(all, fmt.Errorf("%s, line %d: unknown key %q; %s", s.File, line, strings.Join(each.Key(), "."), suggest(each.Key())))
		}
		return errors.Join(all...)
	}
	if bad := (*toml.DecodeError)(nil); errors.As(err, &bad) {
		line, _ := bad.Position()
		return fmt.Errorf("%s, line %d: %s", s.File, line, plainly(bad))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.File, err)
	}
	if key := repeated(table); key != "" {
		return fmt.Errorf("%s has the key %q twice, in different letter case; keep one", s.File, key)
	}
	return nil
}

// repeated finds keys that the decoder, which ignores case, would take for one.
func repeated(table map[string]any) string {
	seen := map[string]bool{}
	for key, value := range table {
		if key = strings.ToLower(key); seen[key] {
			return key
		}
		seen[key] = true
		if inner, ok := value.(map[string]any); ok && repeated(inner) != "" {
			return key + "." + repeated(inner)
		}
	}
	return ""
}

// plainly rewords the decoder's commonest complaints, which speak of Go types.
func plainly(err *toml.DecodeError) string {
	message := strings.TrimPrefix(err.Error(), "toml: ")
	if found := regexp.MustCompile(`cannot (?:decode|store) .* of type (\S+)`).FindStringSubmatch(message); found != nil {
		return "the value must be " + cmp.Or(map[string]string{
			"[]string": `a list of strings, such as ["a", "b"]`, "string": "a string in quotes",
			"bool": "true or false", "int": "a whole number", "float64": "a number",
		}[found[1]], "a [table]")
	}
	switch lower := strings.ToLower(message); {
	case strings.Contains(lower, "escape") || strings.Contains(lower, "hex"):
		return message + `; put a Windows path in single quotes, as 'C:\work'`
	case strings.Contains(lower, "utf-8"):
		return message + "; save the file as UTF-8"
	}
	return message + `; a line reads key = "text", key = ["a", "b"], key = 2 or key = true`
}

// suggest names the known key that a mistyped one most resembles.
func suggest(path []string) string {
	table := reflect.TypeFor[Settings]()
	if len(path) > 1 {
		table = cmp.Or(map[string]reflect.Type{
			"secrets": reflect.TypeFor[Secret](), "tenants": reflect.TypeFor[Tenant](), "kubernetes": reflect.TypeFor[Kubernetes](),
		}[strings.ToLower(path[0])], table)
	}
	key := strings.ToLower(path[len(path)-1])
	best, bestDistance := "", max(len(key)/3, 1)+1
	for field := range table.Fields() {
		if known := field.Tag.Get("toml"); known != "-" && len(key) < 40 && distance(key, known) < bestDistance {
			best, bestDistance = known, distance(key, known)
		}
	}
	if best != "" {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "the keys are the flags of glovebox --help with underscores, and go above any [table]"
}

// distance counts the characters that are not in the longest common subsequence,
// in the longer string.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for i := range len(a) {
		previous := slices.Clone(row)
		for j := range len(b) {
			if row[j+1] = max(row[j], previous[j+1]); a[i] == b[j] {
				row[j+1] = previous[j] + 1
			}
		}
	}
	return max(len(a), len(b)) - row[len(b)]
}

// overlay copies each flag that was given. Lists that restrict add to the
// config's, so that a flag never lifts a restriction by accident.
func (fl *Flags) overlay(s *Settings) {
	from, to := reflect.ValueOf(&fl.given).Elem(), reflect.ValueOf(s).Elem()
	for field := range to.Type().Fields() {
		name := strings.ReplaceAll(field.Tag.Get("toml"), "_", "-")
		for _, set := range fl.sets {
			if value, target := from.FieldByIndex(field.Index), to.FieldByIndex(field.Index); !set.Changed(name) {
				continue
			} else if name == "hide" || name == "deny-net" {
				target.Set(reflect.AppendSlice(target, value))
			} else {
				target.Set(value)
			}
		}
	}
}

// anchor makes every path on the host absolute, from dir.
func (s *Settings) anchor(dir string) {
	fix := func(path *string) {
		if *path != "" && *path != "-" {
			*path = absolute(dir, *path)
		}
	}
	for _, path := range []*string{&s.Workspace, &s.StateDir, &s.CAFile, &s.AuditLog, &s.TLSCert, &s.TLSKey, &s.Kubernetes.Kubeconfig} {
		fix(path)
	}
	for _, list := range [][]string{s.Read, s.Write} {
		for i := range list {
			fix(&list[i])
		}
	}
	for i, path := range s.Hide {
		s.Hide[i] = expandHome(path)
	}
	s.Python = expandHome(s.Python)
	if archive, ok := strings.CutPrefix(s.Image, "docker-archive:"); ok {
		s.Image = "docker-archive:" + absolute(dir, archive)
	}
	for name, secret := range s.Secrets {
		fix(&secret.File)
		s.Secrets[name] = secret
	}
	for name, tenant := range s.Tenants {
		fix(&tenant.TokenFile)
		fix(&tenant.Workspace)
		s.Tenants[name] = tenant
	}
}

func expandHome(path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || len(path) > 1 && path[0] == '~' && os.IsPathSeparator(path[1])) {
		return home + path[1:]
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
