package config

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func teamFrom(t *testing.T, text string) (dir string, team []Member, err error) {
	t.Helper()
	dir = t.TempDir()
	t.Setenv("BOB_TOKEN", "bob-0123456789abcdef")
	for name, content := range map[string]string{
		"team.toml": text, "alice.token": "\ufeffalice-0123456789abcdef\r\n\r\n", "short.token": "hunter2", "empty.token": "\n",
		"spaced.token": "Bearer 0123456789abcdef", "two.token": "0123456789abcdef\n0123456789abcdef",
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
	if err := set.Parse([]string{"--config", filepath.Join(dir, "team.toml"), "--state-dir", filepath.Join(dir, "var", "state")}); err != nil {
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
hosts = ["all.example.com"]`+aliceTable+"allow_net = ['own.example.com']\nsecrets = ['one']"+bobHead+"workspace = 'work2/new'\nmode = 'Read-Only'")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, m := range team {
		c, p := m.Config, m.Config.Policy
		state, _ := filepath.Rel(dir, c.StateDir)
		got = append(got, fmt.Sprintf("%s %s %s %s/%s %v %v %v", c.Tenant, m.Token, filepath.ToSlash(state), p.Mode, p.MaxMode,
			p.Network.Allow, p.Network.Deny, slices.Collect(maps.Keys(c.Secrets))))
	}
	if want := []string{
		"alice alice-0123456789abcdef var/state/tenants/alice workspace-write/workspace-write [all.example.com own.example.com] [bad.example.com] [one]",
		"bob bob-0123456789abcdef var/state/tenants/bob read-only/read-only [all.example.com] [bad.example.com] []",
	}; !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	if _, err := os.Stat(filepath.Join(dir, "work2", "new")); err != nil {
		t.Error(err)
	}
	for _, key := range []string{"mode", "max_mode"} {
		if _, team, err := teamFrom(t, key+" = 'read-only'"+aliceTable); err != nil || team[0].Config.Policy.MaxMode != "read-only" {
			t.Errorf("%s: got %v, %v", key, team, err)
		}
	}
}

func TestTeamRefusals(t *testing.T) {
	withToken := func(line string) string { return "[tenants.carol]\nworkspace = 'work'\n" + line }
	for _, c := range [][2]string{
		{"", "needs a tenant"},
		{withToken(""), "exactly one of token_env and token_file"},
		{withToken("token_file = 'absent.token'"), "absent.token"},
		{withToken("token_file = 'empty.token'"), "empty or under 16"},
		{withToken("token_file = 'short.token'"), "empty or under 16"},
		{withToken("token_env = 'GLOVEBOX_TEST_UNSET'"), "$GLOVEBOX_TEST_UNSET is empty"},
		{withToken("token_file = 'spaced.token'"), "has a space"},
		{withToken("token_file = 'two.token'"), "several lines"},
		{withToken("token_file = 'work/inner.token'"), "glovebox's own"},
		{withToken("token_file = 'alias/inner.token'"), "glovebox's own"},
		{aliceTable + "[tenants.bob]\ntoken_file = 'alice.token'\nworkspace = 'new'", "same as that of alice"},
		{"[tenants.'../up']\ntoken_env = 'BOB_TOKEN'\nworkspace = 'new'", "also a folder's"},
		{bobHead, "workspace is missing"},
		{bobHead + "workspace = 'elsewhere/file'", "cannot make the workspace"},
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
		{aliceTable + "mode = 'rw'", "not a mode"},
		{aliceTable + "allow_net = ['http://x/y']", "allow_net"},
		{aliceTable + "secrets = ['github']", "no [secrets.github]"},
		{aliceTable + "max_running = -1", "negative"},
	} {
		dir, _, err := teamFrom(t, c[0])
		if err == nil || !strings.Contains(err.Error(), c[1]) || strings.Contains(err.Error(), "0123456789abcdef") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\ngot %v, want %q and no token", c[0], err, c[1])
		}
		if _, err := os.Stat(filepath.Join(dir, "new")); err == nil {
			t.Errorf("%s\nwas refused, yet made a workspace", c[0])
		}
	}
}
