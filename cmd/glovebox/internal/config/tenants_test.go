package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/plugin"
)

func teamFrom(t *testing.T, text string) (dir string, team []TenantConfig, err error) {
	t.Helper()
	dir = t.TempDir()
	t.Setenv("BOB_TOKEN", "bob-0123456789abcdef")
	for name, content := range map[string]string{
		"team.toml": text, "alice.token": "\ufeffalice-0123456789abcdef\r\n\r\n",
		"short.token": "hunter2", "empty.token": "\n",
		"spaced.token": "Bearer 0123456789abcdef", "two.token": "0123456789abcdef\n0123456789abcdef",
		"quoted.token": `"0123456789abcdef"`, "assigned.token": "TOKEN='0123456789abcdef'",
		"work/inner.token": "inner-0123456789abcdef", "elsewhere/file": "",
	} {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{"alias": "work", "work/exit": "../elsewhere"} {
		if err := os.Symlink(filepath.FromSlash(target), filepath.Join(dir, link)); err != nil {
			t.Skip(err)
		}
	}
	var flags Flags
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.Register(set)
	args := []string{"--config", filepath.Join(dir, "team.toml"), "--state-dir", filepath.Join(dir, "var", "state")}
	if err := set.Parse(args); err != nil {
		t.Fatal(err)
	}
	s, err := flags.Load()
	if err != nil {
		t.Fatal(err)
	}
	base, err := s.Plugin()
	if err != nil {
		t.Fatal(err)
	}
	team, err = s.Team(base)
	return dir, team, err
}

const (
	aliceTable = "\n[tenants.alice]\ntoken_file = 'alice.token'\nworkspace = 'work'\n"
	bobHead    = "\n[tenants.bob]\ntoken_env = 'BOB_TOKEN'\n"
)

func TestTeam(t *testing.T) {
	dir, team, err := teamFrom(t, `
allow_net = ["all.example.com"]
deny_net = ["bad.example.com"]
read = ["elsewhere"]
[secrets.one]
env = "BOB_TOKEN"
hosts = ["all.example.com"]`+aliceTable+"allow_net = ['own.example.com']\nsecrets = ['one']"+
		bobHead+"workspace = 'work2/new'\nmode = 'Read-Only'")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range team {
		c, p := m.Config, m.Config.Policy
		state, _ := filepath.Rel(dir, c.StateDir)
		got = append(got, fmt.Sprintf("%s %t %s %s/%s %v %v %v",
			c.Tenant, m.Credentials[0].Hash == sha256.Sum256([]byte(c.Tenant+"-0123456789abcdef")),
			filepath.ToSlash(state), p.Mode, p.MaxMode,
			p.Network.Allow, p.Network.Deny, slices.Collect(maps.Keys(c.Secrets))))
	}
	if want := []string{
		"alice true var/state/tenants/alice workspace-write/workspace-write " +
			"[all.example.com own.example.com] [bad.example.com] [one]",
		"bob true var/state/tenants/bob read-only/read-only [all.example.com] [bad.example.com] []",
	}; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if _, err := os.Stat(filepath.Join(dir, "work2", "new")); err != nil {
		t.Error(err)
	}
	for _, key := range []string{"mode", "max_mode"} {
		_, team, err := teamFrom(t, key+" = 'read-only'"+aliceTable)
		if err != nil || team[0].Config.Policy.MaxMode != "read-only" {
			t.Errorf("%s: got %v, %v", key, team, err)
		}
	}
}

func TestATenantsOwnSettings(t *testing.T) {
	_, team, err := teamFrom(t, "image = 'all'\nmemory = '1g'\nhide = ['a']\npreload = ['json']"+aliceTable+
		"Image = 'own'\nmemory = '256m'\nhide = ['b']\npreload = []\npool = 0\npackages = false"+
		bobHead+"workspace = 'new'")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"own 256 [a b] [] 0 true", "all 1024 [a] [json] 2 false"} {
		c := team[i].Config
		got := fmt.Sprintln(c.Image, c.Policy.Memory>>20, c.Policy.Hide, c.Preload, team[i].Pool, c.Packages.Off)
		if got != want+"\n" {
			t.Errorf("%s has %s, want %s", c.Tenant, got, want)
		}
	}
}

// BenchmarkTeam checks the tables of 1,000 tenants.
func BenchmarkTeam(b *testing.B) {
	s := Settings{StateDir: b.TempDir(), Backend: "auto", Tenants: map[string]Tenant{}}
	dir := b.TempDir()
	for i := range 1000 {
		name := fmt.Sprint("tenant", i)
		b.Setenv(name, name+"-0123456789abcdef")
		s.Tenants[name] = Tenant{Access: Access{TokenEnv: name}, Run: Run{Workspace: filepath.Join(dir, name)}}
	}
	for b.Loop() {
		if _, err := s.Team(plugin.Config{}); err != nil {
			b.Fatal(err)
		}
	}
}

func TestTeamRefusals(t *testing.T) {
	hash := "sha256 = '" + strings.Repeat("Ab", 32) + "'"
	withToken := func(line string) string { return "[tenants.carol]\nworkspace = 'work'\n" + line }
	const oidc = "oidc = {issuer = 'https://a.test', audience = 'a', claims = {a = 'b'}}\n"
	for _, c := range [][2]string{
		{"", "needs a tenant"},
		{withToken(""), "exactly one of token_env and token_file"},
		{withToken("token_file = 'absent.token'"), "absent.token"},
		{withToken("token_file = 'empty.token'"), "empty or under 16"},
		{withToken("token_file = 'short.token'"), "empty or under 16"},
		{withToken("token_env = 'GLOVEBOX_TEST_UNSET'"), "$GLOVEBOX_TEST_UNSET is empty"},
		{withToken("token_file = 'spaced.token'"), "has a space"},
		{withToken("token_file = 'two.token'"), "several lines"},
		{withToken("token_file = 'quoted.token'"), "line 3: [tenants.carol] token_file"},
		{withToken("token_file = 'quoted.token'"), "in quotes"},
		{withToken("token_file = 'assigned.token'"), "in quotes"},
		{withToken("tokens = [{name = 'a', sha256 = '0123456789abcdef'}]"), "64 hex digits"},
		{withToken("tokens = [{" + hash + "}]"), "needs a name"},
		{withToken("tokens = [{name = 'a', " + hash + "}, {name = 'a', " + hash + "}]"), "twice"},
		{withToken("tokens = [{name = 'a', " + hash + ", expires = 'soon'}]"), "needs a date"},
		{withToken("oidc = {issuer = 'http://a.test', audience = 'a', claims = {a = 'b'}}"), "https URL"},
		{withToken("oidc = {issuer = 'https://a.test', claims = {a = 'b'}}"), "needs an audience"},
		{withToken("oidc = {issuer = 'https://a.test', audience = 'a'}"), "needs claims"},
		{withToken("oidc = {issuer = 'https://a.test', audience = 'a', claims = {a = ''}}"), "needs one value"},
		{withToken("token_file = 'work/inner.token'"), "glovebox's own"},
		{withToken("token_file = 'alias/inner.token'"), "glovebox's own"},
		{aliceTable + "[tenants.bob]\ntoken_file = 'alice.token'\nworkspace = 'new'", "same as that of alice"},
		{"[tenants.'../up']\ntoken_env = 'BOB_TOKEN'\nworkspace = 'new'", "also a folder's"},
		{"[tenants.a]\nworkspace = 'a'\n" + oidc + "[tenants.b]\nworkspace = 'b'\n" + oidc, "match both"},
		{bobHead, "workspace is missing"},
		{bobHead + "workspace = 'elsewhere/file'", "workspace cannot be made"},
		{bobHead + "workspace = '.'", "team.toml"},
		{bobHead + "workspace = 'var'", "glovebox's own"},
		{bobHead + "workspace = 'var/state/tenants'", "glovebox's own"},
		{aliceTable + bobHead + "workspace = 'work'", "overlaps that of alice"},
		{aliceTable + bobHead + "workspace = 'work/bob'", "overlaps that of alice"},
		{aliceTable + bobHead + "workspace = 'alias/bob'", "overlaps that of alice"},
		{aliceTable + bobHead + "workspace = 'work/exit'", "overlaps that of alice"},
		{"audit_log = 'work/audit'" + aliceTable, "glovebox's own"},
		{"write = ['elsewhere']" + aliceTable, "share a folder"},
		{"read = ['work/exit']" + aliceTable, "every tenant sees"},
		{"read = ['var']" + aliceTable, "would show every tenant"},
		{"read = ['var/state/tenants']" + aliceTable, "would show every tenant"},
		{"read = ['alice.token']" + aliceTable, "would show every tenant"},
		{"env = ['BOB_TOKEN']" + bobHead + "workspace = 'new'", "give its token"},
		{"timeout = '0s'" + aliceTable, "timeout of 0"},
		{"max_mode = 'read-only'" + aliceTable + "mode = 'workspace-write'", "above --max-mode"},
		{"max_mode = 'danger-full-access'" + aliceTable + "mode = 'danger-full-access'", "on the host"},
		{aliceTable + "memory = 5", "line 5: [tenants.alice] memory must be 16MiB"},
		{aliceTable + "mode = 'rw'", "not a mode"},
		{aliceTable + "allow_net = ['http://x/y']", "allow_net"},
		{aliceTable + "secrets = ['github']", "no [secrets.github]"},
		{aliceTable + "max_running = -1", "negative"},
		{"memory = '1g'" + aliceTable + "memory = '2g'", "line 5: [tenants.alice] memory allows more than"},
		{"cpus = 1" + aliceTable + "cpus = 0", "cpus allows more"},
		{"max_timeout = '1m'" + aliceTable + "max_timeout = '2m'", "max_timeout allows more"},
		{"max_timeout = '1m'" + aliceTable + "timeout = '2m'", "is above --max-timeout"},
		{"packages = false" + aliceTable + "packages = true", "packages allows more"},
		{"allow_package = ['a']" + aliceTable + "allow_package = []", "allow_package allows more"},
		{aliceTable + "preload = ['a b']", "line 5: [tenants.alice] preload"},
		{aliceTable + "ca_file = 'absent.pem'", "absent.pem"},
		{aliceTable + "read = ['alice.token']", "would show this tenant"},
		{aliceTable + bobHead + "workspace = 'new'\nread = ['alias']", "which bob reads"},
		{aliceTable + bobHead + "workspace = 'new'\nwrite = ['work/in']", "overlaps that of alice"},
	} {
		dir, _, err := teamFrom(t, c[0])
		said := fmt.Sprint(err)
		if !strings.Contains(said, c[1]) || strings.Contains(said, "0123456789") || strings.Contains(said, "hunter2") {
			t.Errorf("%s\ngot %v, want %q and no token", c[0], err, c[1])
		}
		if _, err := os.Stat(filepath.Join(dir, "new")); err == nil {
			t.Errorf("%s\nwas refused, yet made a workspace", c[0])
		}
	}
}
