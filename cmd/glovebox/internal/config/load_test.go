package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
)

// loadFile returns the settings from a config in dir and from flags, and any complaint about them.
func loadFile(t *testing.T, dir, text string, args ...string) (*Settings, error) {
	t.Helper()
	path := filepath.Join(dir, "config.toml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	var flags Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	if err := set.Parse(append(args, "--config", path, "--state-dir", dir)); err != nil {
		return nil, err
	}
	s, err := flags.Load()
	if err == nil {
		_, err = s.Plugin()
	}
	return s, err
}

func TestEveryFlagHasAKey(t *testing.T) {
	var flags Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	flags.RegisterServer(set)
	keys := []string{"config"}
	for key := range keysOf[Settings]() {
		keys = append(keys, flagName(key))
	}
	manual, err := os.ReadFile("../../../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	set.VisitAll(func(f *pflag.Flag) {
		if !slices.Contains(keys, f.Name) || !strings.Contains(string(manual), "`--"+f.Name) {
			t.Errorf("--%s lacks a config key or a line in docs/cli.md", f.Name)
		}
	})
}

func TestFlagsBeatTheConfigButLiftNoRestriction(t *testing.T) {
	dir := t.TempDir()
	s, err := loadFile(t, dir, `
mode = "read-only"
pool = 5
pids = 64
read = ["data"]
allow_net = ["a.test"]
deny_net = ["b.test"]
hide = [".env"]`, "--mode", "workspace-write", "--pool", "0",
		"--allow-net", "c.test", "--deny-net", "d.test", "--hide", "keys")
	if err != nil {
		t.Fatal(err)
	}
	got := []any{s.Mode, s.Pool, s.Pids, s.Read, s.AllowNet, s.DenyNet, s.Hide}
	want := []any{"workspace-write", 0, 64, []string{filepath.Join(dir, "data")}, []string{"c.test"},
		[]string{"b.test", "d.test"}, []string{".env", "keys"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAPlusAddsToTheConfigsList(t *testing.T) {
	dir := t.TempDir()
	s, err := loadFile(t, dir, "read = ['data']\nwrite = ['out']\nallow_net = ['a.test']",
		"--allow-net", "+b.test", "--allow-net", "c.test", "--read", "+"+dir, "--env", "+A=1")
	if err != nil {
		t.Fatal(err)
	}
	got := [][]string{s.AllowNet, s.Read, s.Env, s.listed}
	want := [][]string{{"a.test", "b.test", "c.test"}, {filepath.Join(dir, "data"), dir}, {"A=1"}, {"write"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestConfigAsEditorsSaveIt(t *testing.T) {
	dir := t.TempDir()
	const clean = "backend = \"docker\"\nmemory = \"1GiB\"\ntimeout = \"5s\"\nenv = [\"A=界\"]\n"
	want, err := loadFile(t, dir, clean)
	if err != nil {
		t.Fatal(err)
	}
	crlf := strings.ReplaceAll(clean, "\n", "\r\n\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	spaced := strings.NewReplacer("GiB", " gb", "5s", "5 s").Replace(clean)
	for _, text := range []string{"\ufeff" + crlf, wide, strings.ToUpper(clean), spaced} {
		got, err := loadFile(t, dir, text)
		if err != nil || got.Backend != want.Backend || !reflect.DeepEqual(got.Run, want.Run) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestBadConfigNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"\n\nmax-mode = 'read-only'":             `line 3: unknown key "max-mode"; did you mean "max_mode"?`,
		"[secrets.a]\nhost = ['a.test']":         `did you mean "hosts"?`,
		"[kubernetes]\nmode = 'read-only'":       "go above any [table]",
		"allow_net = 'a.test'":                   `line 1, column 13: cannot decode TOML string; write key = ["a", "b"`,
		"\n\nmemory = 5":                         "line 3: memory ",
		"[tenants.a]\nmemmory = '1g'":            `did you mean "memory"?`,
		"[tenants.a]\nbackend = 'oci'":           "top-level key",
		"[tenant.a]\nworkspace = 'a'":            `did you mean "tenants"?`,
		"[tenants.a]\ntokens = ['abc']":          "line 2, column 11: ",
		"[tenants.a]\ntokens = 'abc'":            "line 2, column 10: ",
		"[[tenants.a.tokens]]\nhash = 'a'":       "sha256, timeout, token_env",
		"[tenants.a]\ntokens = [{sha265 = 'a'}]": `did you mean "sha256"?`,
		"[tenants.a]\noidc = {isuer = 'a'}":      `did you mean "issuer"?`,
		"tools = []":                             "tools is empty",
		"mode = read-only":                       `line 1, column 8: `,
		`workspace = "C:\Users\a"`:               `key = 'C:\path'`,
		"env = ['A=\xd6\xd0']":                   "save the file as UTF-8",
		"memory = 512":                           "with a unit",
		"timeout = 30":                           `line 1: timeout is not a length of time; give it with a unit`,
		"mode = 'rw'":                            `config.toml, line 1: mode "rw" is not a mode`,
		"backend = 'podman'":                     "docker (which is also for Podman)",
		"backend = 'lxc'":                        `config.toml, line 1: backend "lxc" is not a backend`,
		"preload = ['a, b']":                     "one for each --preload",
		"allow_net = ['https://a.test/']":        `write "a.test"`,
		"[secrets.a]\nenv = 'A'":                 "hosts is missing",
		"#" + strings.Repeat("x", 1<<20):         "over the limit of 1 MiB",
		"mode = 'read-only'\nMode = 'x'":         "twice",
	} {
		if _, err := loadFile(t, t.TempDir(), text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", text, err, want)
		}
	}
}

func TestMistakenHide(t *testing.T) {
	s := Settings{Run: Run{Workspace: t.TempDir()}}
	if err := os.WriteFile(filepath.Join(s.Workspace, "secret.txt"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for pattern, want := range map[string]bool{
		"secret.txt": false, "absent": false, "absent*": false, "/absent": false,
		"/secret.txt": true, "secret.txt,b": true, "$PWD/secret.txt": true, "!*.example": true,
	} {
		if got := s.isMistakenHide(pattern, false); got != want {
			t.Errorf("%s in a config: got %v", pattern, got)
		}
	}
	if !s.isMistakenHide("absent", true) || s.isMistakenHide("secret.txt", true) {
		t.Error("a flag is mistaken only if it names nothing")
	}
}
