//go:build unix

package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A user has a home folder, whose "project" is the workspace.
type user struct {
	t       *testing.T
	home    string
	env     map[string]string
	private []string
}

// newUser makes each entry in a new home folder: a file, or with "->" a link. ~ in a target is that folder.
func newUser(t *testing.T, entries ...string) *user {
	t.Helper()
	u := &user{t: t, home: filepath.Join(testenv.SharedDir(t), "a [user]")}
	u.env = map[string]string{"HOME": "~"}
	for _, entry := range entries {
		name, target, isLink := strings.Cut(entry, " -> ")
		path := filepath.Join(u.home, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if err == nil && isLink {
			err = os.Symlink(u.expand(target), path)
		} else if err == nil {
			err = os.WriteFile(path, nil, 0o755)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return u
}

func (u *user) expand(text string) string { return strings.ReplaceAll(text, "~", u.home) }

func (u *user) find(path string) Tools {
	u.env["PATH"] = path
	inWorkspace := func(path string) bool { return hostpath.Within(u.home+"/project", path) }
	return Find(Search{
		Getenv:     func(name string) string { return u.expand(u.env[name]) },
		Visible:    func(path string) bool { return inWorkspace(path) || hostpath.Within("/usr", path) },
		Distrusted: inWorkspace,
		Private:    u.private,
	})
}

func (u *user) expect(tools Tools, want bool, names ...string) {
	u.t.Helper()
	for _, name := range names {
		holds := func(f File) bool { return hostpath.Within(f.Path, filepath.Join(u.home, name)) }
		if got := slices.ContainsFunc(tools.Files, holds); got != want {
			u.t.Errorf("%s: shown is %v, want %v", name, got, want)
		}
	}
}

func TestInstallationsAreShownAndNothingElse(t *testing.T) {
	const node, maven = ".nvm/versions/node/v24.1.0/", ".sdkman/candidates/maven/3.9.9/"
	shown := []string{
		".cargo/bin/cargo", ".rustup/settings.toml", ".rustup/toolchains/stable/bin/rustc",
		node + "bin/node", node + "lib/node_modules/npm/index.js",
		"sdk/go/bin/go", "sdk/go/src/runtime/runtime.go", "sdk/go/pkg/tool/compile", "go/bin/gopls",
		maven + "bin/m2.conf", maven + "conf/logging/simplelogger.properties",
		"jdk/bin/java", "jdk/lib/jvm.cfg", "jdk/conf/security/java.security",
		".local/bin/uv", ".local/share/uv/python/3.13/bin/python", ".local/share/uv/tools/ruff/bin/ruff",
		".pyenv/shims/python", ".pyenv/versions/3.12/bin/python", ".volta/layout.v4", ".volta/tools/user/platform.json",
		".asdf/installs/nodejs/22/bin/node", ".local/share/mise/installs/go/1/bin/go", ".tool-versions",
		"conda/bin/cmake", "conda/lib/libz.so", "conda/share/cmake/x", "bin/mine", "dotfiles/bin/tidy",
		"miniforge3/bin/python", "miniforge3/envs/a/lib/libpython.so",
	}
	kept := []string{
		".cargo/credentials.toml", ".cargo/config.toml", ".cargo/registry/cache/a", ".rustup/downloads/a",
		node + "etc/npmrc", ".nvm/.cache/a", ".npmrc", "go/pkg/mod/a", "go/src/private/main.go",
		maven + "conf/settings.xml", ".sdkman/etc/config", "jdk/conf/management/jmxremote.password",
		".local/share/keyrings/login", ".local/share/uv/credentials/a", ".local/share/uv/tools/ruff/uv-receipt.toml",
		".pyenv/versions/3.12/pip.conf", ".local/share/uv/python/3.13/token", ".volta/hooks.json",
		".asdf/installs/nodejs/22/etc/npmrc",
		".config/mise/config.toml", "conda/.condarc", "conda/conda-meta/state", "conda/etc/conda/activate.d/a",
		"lib/notes", "share/notes", "scripts/deploy", "dotfiles/.git/config", "dotfiles/lib/tokens", "bin/token",
		"miniforge3/pkgs/urls.txt", "miniforge3/envs/a/conda-meta/state",
	}
	u := newUser(t, slices.Concat(shown, kept, []string{".local/bin/go -> ~/sdk/go/bin/go"})...)
	u.env["JAVA_HOME"], u.private = "~/jdk", []string{u.home + "/bin/token"}
	tools := u.find("~/" + node + "bin:~/.cargo/bin:~/scripts:~/.local/bin:~/go/bin:~/.pyenv/shims:~/conda/bin:" +
		"~/" + maven + "bin:~/bin:~/dotfiles/bin:~:/usr/bin")
	u.expect(tools, true, shown...)
	u.expect(tools, false, kept...)
	for _, entry := range []string{"RUSTUP_HOME=~/.rustup", "JAVA_HOME=~/jdk", "PYENV_ROOT=~/.pyenv"} {
		if !slices.Contains(tools.Env, u.expand(entry)) {
			t.Errorf("%s is missing from %q", entry, tools.Env)
		}
	}
}

func TestPathKeepsItsOrder(t *testing.T) {
	u := newUser(t, "fnm/v24/bin/node", "run/shell -> ~/fnm/v24", "scripts/a", "project/tools/a")
	tools := u.find("~/run/shell/bin:~/scripts:~/missing/bin::~/project/tools:/usr/bin:node_modules/.bin:/usr/bin")
	want := u.expand("~/run/shell/bin:~/project/tools:/usr/bin:node_modules/.bin")
	if got := strings.Join(tools.Path, ":"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !slices.Contains(tools.Links, hostpath.Link{Path: u.home + "/run/shell", Target: u.home + "/fnm/v24"}) {
		t.Errorf("the link on PATH is missing from %v", tools.Links)
	}
}

func TestProgramsCannotChooseWhatIsShown(t *testing.T) {
	u := newUser(t, ".ssh/id", "vault/bin/a", "vault/toolchains/a", "vault/node_modules/a",
		"project/bin -> ~/vault/bin", "project/tools/node -> ~/vault/bin/a", "project/rustup -> ~/vault",
		// An earlier program had these as its workspace.
		"other/bin -> ~/.ssh", "third/bin/a", "third/lib -> ~/vault", "third/share -> ~/.ssh", "third/.git/HEAD")
	u.env["RUSTUP_HOME"], u.env["JAVA_HOME"] = "~/project/rustup", "~/project"
	tools := u.find("~/project/bin:~/project/tools:~/other/bin:~/third/bin")
	u.expect(tools, false, ".ssh/id", "vault/bin/a", "vault/toolchains/a", "vault/node_modules/a")

	u.env["RUSTUP_HOME"] = "~/vault"
	u.expect(u.find("~/vault/bin"), true, "vault/bin/a", "vault/toolchains/a")
}

func TestOnlyVersionsAreTakenFromMisesSettings(t *testing.T) {
	u := newUser(t, ".local/share/mise/shims/node", ".config/mise/config.toml")
	settings := "[env]\nKEY = 'hunter2'\n[tools]\nnode = '24'\ngo = [{version = '1.26', token = 'hunter2'}]\n"
	if err := os.WriteFile(u.home+"/.config/mise/config.toml", []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	const want = "[tools]\ngo = ['1.26']\nnode = ['24']\n"
	if got := u.find("~/.local/share/mise/shims").Texts["/etc/mise/config.toml"]; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInstallation(t *testing.T) {
	u := newUser(t, "lib/node_modules/@a/b/node_modules/c/cli.js",
		"bin/c -> ../lib/node_modules/@a/b/node_modules/c/cli.js",
		"versions/2.0", "bin/d -> ~/versions/2.0")
	for name, want := range map[string]string{"bin/c": "lib/node_modules", "bin/d": "versions/2.0"} {
		if got := Installation(filepath.Join(u.home, name)); !slices.Equal(got, []string{filepath.Join(u.home, want)}) {
			t.Errorf("%s: got %q, want %s", name, got, want)
		}
	}
}

func BenchmarkFind(b *testing.B) {
	never := func(string) bool { return false }
	system := func(path string) bool { return hostpath.Within("/usr", path) }
	for b.Loop() {
		Find(Search{Getenv: os.Getenv, Visible: system, Distrusted: never})
	}
}
