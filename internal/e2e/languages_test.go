//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	account "os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A language is a small project with one dependency, whose function returns 6. Its source multiplies that by 7.
type language struct {
	// tools returns the folders of PATH that hold what it installs in a home folder.
	tools func(u *user) []string
	// settings are files of the home folder, and pages those of the registry. In both, REGISTRY stands for its URL.
	// It sends downloads on to a second host, for which DOWNLOADS stands. rule allows both.
	settings, pages, downloads files
	rule                       string

	project files
	// test prints passed. serve prints "ready", and answers at port 8000.
	install, test, passed, serve string
}

func tarOf(contents files) string {
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	w := tar.NewWriter(zipped)
	for name, text := range contents {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))})
		_, _ = w.Write([]byte(text))
	}
	_, _ = w.Close(), zipped.Close()
	return archive.String()
}

// unpack puts the parts of the installation that a program is in into the home folder, and returns its bin there.
func (u *user) unpack(program, folder string, parts ...string) string {
	u.Helper()
	real, err := filepath.EvalSymlinks(testenv.Tool(u, program))
	u.must(err)
	for _, part := range parts {
		from, to := filepath.Join(real, "../..", part), filepath.Join(u.home, folder, part)
		u.must(os.MkdirAll(filepath.Dir(to), 0o755))
		if _, err := os.Stat(from); err == nil && exec.Command("cp", "-alT", from, to).Run() != nil {
			u.must(exec.Command("cp", "-aTf", from, to).Run())
		}
	}
	return filepath.Join(u.home, folder, "bin")
}

func rustup(u *user) []string {
	sysroot, err := exec.Command(testenv.Tool(u, "rustc"), "--print", "sysroot").Output()
	u.must(err)
	bin := u.unpack(strings.TrimSpace(string(sysroot))+"/bin/rustc", ".rustup/toolchains/mine", "bin", "lib")
	if _, err := exec.LookPath("rustup"); err != nil {
		return []string{bin}
	}
	u.write(u.home+"/.rustup/settings.toml", "version = '12'\ndefault_toolchain = 'mine'\n")
	u.must(os.Mkdir(u.home+"/.rustup/update-hashes", 0o755))
	return []string{u.unpack("rustup", ".cargo", "bin")}
}

func languages() map[string]language {
	const header = `HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n`
	crate := tarOf(files{
		"six-1.0.0/Cargo.toml": "[package]\nname = 'six'\nversion = '1.0.0'",
		"six-1.0.0/src/lib.rs": "pub fn six() -> i32 { 6 }",
	})
	return map[string]language{
		"python": {
			tools: func(u *user) []string { return []string{u.unpack("uv", ".local", "bin/uv")} },
			rule:  "@pip", settings: files{".config/pip/pip.conf": "[global]\nindex-url = REGISTRY/simple/"},
			pages: files{
				"/simple/":     `<a href="six/">six</a>`,
				"/simple/six/": `<a href="DOWNLOADS/six-1.0-py3-none-any.whl">six-1.0-py3-none-any.whl</a>`,
			},
			downloads: files{
				"/six-1.0-py3-none-any.whl": string(wheelOf("six", "1.0", "py3-none-any", files{"six.py": "six = 6"})),
			},
			project: files{
				"app.py": "from six import six\nanswer = six * 7",
				"test_app.py": "import app, unittest\nclass T(unittest.TestCase):\n" +
					" def test(s): s.assertEqual(app.answer, 42)",
				"index.html": "42",
			},
			install: "uv venv -q && uv pip install -q six", test: "python -B -m unittest", passed: "Ran 1 test",
			serve: `python -c 'import http.server as h
s = h.ThreadingHTTPServer(("", 8000), h.SimpleHTTPRequestHandler)
print("ready", flush=True); s.serve_forever()' 2>/dev/null`,
		},
		"node": {
			tools: func(u *user) []string {
				return []string{u.unpack("node", ".nvm/versions/node/v24", "bin", "lib")}
			},
			rule: "@npm", settings: files{".npmrc": "registry=REGISTRY/\n"},
			pages: files{"/is-number": `{"name": "is-number", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
				{"name": "is-number", "version": "1.0.0", "dist": {"tarball": "DOWNLOADS/six.tgz"}}}}`},
			downloads: files{"/six.tgz": tarOf(files{
				"package/package.json": `{"name": "is-number", "version": "1.0.0"}`,
				"package/index.js":     "module.exports = 6",
			})},
			project: files{
				"package.json": `{"dependencies": {"is-number": "1.0.0"}}`,
				"app.js":       `module.exports = require("is-number") * 7`,
				"a.test.js":    `require("node:test")("a", () => require("assert").equal(require("./app"), 42))`,
			},
			install: "npm install --no-audit", test: "node --test", passed: "pass 1",
			serve: `node -e 'require("http").createServer((_, r) => r.end(String(require("./app"))))
				.listen(8000, () => console.log("ready"))'`,
		},
		"go": {
			tools: func(u *user) []string {
				return []string{u.unpack("go", "sdk/go", "bin", "src", "pkg", "lib", "go.env", "VERSION")}
			},
			rule: "@go", settings: files{".config/go/env": "GOPROXY=REGISTRY\nGOSUMDB=off\n"},
			pages: files{"/six.test/six/@v/v1.0.0.mod": "module six.test/six"},
			downloads: files{"/six.test/six/@v/v1.0.0.zip": string(zipOf(files{
				"six.test/six@v1.0.0/six.go": "package six\nconst Six = 6",
			}))},
			project: files{
				"go.mod": "module app\ngo 1.22\nrequire six.test/six v1.0.0",
				"app.go": `package main
import (. "syscall"; "six.test/six")
const answer = six.Six * 7
func main() {
	if _, ok := Getenv("TEST"); ok { Exit(answer - 42) }
	l, _ := Socket(AF_INET, SOCK_STREAM, 0); Bind(l, &SockaddrInet4{Port: 8000}); Listen(l, 9); print("ready\n")
	for { c, _, _ := Accept(l); Read(c, make([]byte, 9999)); Write(c, []byte("` + header + `42")); Close(c) }
}`,
			},
			// It does without package testing, which takes several times longer to compile than the runtime alone.
			install: "go env -w CGO_ENABLED=0 GOFLAGS=-gcflags=all=-N; go mod tidy; go install", serve: "app",
			test: "go list -f 'stale: {{.Stale}}' runtime; TEST=1 go run .", passed: "stale: false",
		},
		"rust": {
			tools: rustup, rule: "@cargo",
			settings: files{".cargo/config.toml": "source.crates-io.replace-with = 'm'\n" +
				"source.m.registry = 'sparse+REGISTRY/'"},
			pages: files{"/config.json": `{"dl": "DOWNLOADS"}`, "/3/s/six": fmt.Sprintf(
				`{"name": "six", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`,
				sha256.Sum256([]byte(crate)))},
			downloads: files{"/six/1.0.0/download": crate},
			project: files{
				"Cargo.toml": "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nsix = '1'\n" +
					"[[bin]]\nname = 'app'\npath = 'app.rs'",
				"app.rs": `use std::io::*;
fn answer() -> i32 { six::six() * 7 }
#[test] fn it() { assert_eq!(answer(), 42) }
fn main() {
	let l = std::net::TcpListener::bind("127.0.0.1:8000").unwrap(); println!("ready");
	for mut c in l.incoming().flatten() {
		let _ = c.read(&mut [0; 9999]); let _ = write!(c, "` + header + `{}", answer());
	}
}`,
			},
			install: "cargo fetch", test: "cargo test", passed: "1 passed", serve: "cargo run -q",
		},
		"java": {
			tools: func(u *user) []string { return []string{filepath.Dir(testenv.Tool(u, "/usr/bin/javac"))} },
			pages: files{"/Six.java": "class Six { static int six = 6; }"},
			project: files{"App.java": `class App {
	static int answer = Six.six * 7;
	public static void main(String[] args) throws Exception {
		if (args.length > 0) { assert answer == 42; System.out.println("1 passed"); return; }
		var l = new java.net.ServerSocket(8000); System.out.println("ready");
		for (;;) try (var c = l.accept()) {
			c.getInputStream().read(new byte[9999]); c.getOutputStream().write(("` + header + `" + answer).getBytes());
		} catch (java.io.IOException e) {}
	}
}`},
			install: "curl -fsO REGISTRY/Six.java", test: "javac *.java; java -ea App test",
			passed: "1 passed", serve: "java App",
		},
		"c": {
			tools: func(u *user) []string { return []string{filepath.Dir(testenv.Tool(u, "/usr/bin/make"))} },
			pages: files{"/six.h": "#define SIX 6"},
			project: files{"app.c": `#include <netinet/in.h>
#include <stdio.h>
#include <unistd.h>
#include "six.h"
int answer = SIX * 7;
int main(int argc, char **argv) {
	if (argc > 1) return answer != 42 || puts("1 passed") < 0;
	struct sockaddr_in at = {AF_INET, htons(8000)};
	int l = socket(AF_INET, SOCK_STREAM, 0); char in[9999];
	bind(l, (void *)&at, sizeof at); listen(l, 9); dprintf(1, "ready\n");
	for (int c;; close(c)) c = accept(l, 0, 0), read(c, in, sizeof in), dprintf(c, "` + header + `%d", answer);
}`},
			install: "curl -fsO REGISTRY/six.h", test: "make -s app; ./app test", passed: "1 passed", serve: "./app",
		},
	}
}

// serveFiles serves pages, and sends any other download to elsewhere.
func (u *user) serveFiles(pages files, elsewhere string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if page, ok := pages[r.URL.Path]; ok {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, strings.ReplaceAll(page, "DOWNLOADS", elsewhere))
		} else if elsewhere != "" && strings.HasSuffix(r.URL.Path, ".zip") {
			http.Redirect(w, r, elsewhere+r.URL.Path, http.StatusFound)
		} else {
			http.NotFound(w, r)
		}
	}))
	u.Cleanup(server.Close)
	return server.URL
}

// ordinary hands the home and the workspace to a user other than root, and returns how to run a command as that user.
func (u *user) ordinary() *syscall.SysProcAttr {
	if os.Getuid() != 0 {
		return nil
	}
	found, err := account.Lookup(testenv.Need(u, "USER"))
	u.must(err)
	uid, _ := strconv.Atoi(found.Uid)
	gid, _ := strconv.Atoi(found.Gid)
	// Only folders, since files are hard links to the machine's own.
	u.host("find", u.home, "-type", "d", "-exec", "chown", found.Uid+":"+found.Gid, "{}", "+")
	u.host("chown", "-R", found.Uid+":"+found.Gid, u.workspace)
	u.host("install", "-m", "755", u.binary, u.home+"/glovebox")
	u.binary = u.home + "/glovebox"
	return &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
}

// TestADaysWork installs, tests, edits, tests again and serves, with no setting but a network rule.
func TestADaysWork(t *testing.T) {
	t.Parallel()
	for name, l := range languages() {
		t.Run(name, func(t *testing.T) {
			u := newUser(t, "native")
			registry := u.serveFiles(l.pages, u.serveFiles(l.downloads, ""))
			for name, text := range l.settings {
				u.write(u.home+"/"+name, strings.ReplaceAll(text, "REGISTRY", registry))
			}
			for name, text := range l.project {
				u.write(name, text)
			}
			rule := l.rule
			if rule == "" {
				rule = strings.TrimPrefix(registry, "http://")
			}
			u.env = []string{"HOME=" + u.home, "PATH=" + strings.Join(append(l.tools(u), "/usr/bin", "/bin"), ":")}
			u.flags = []string{"--backend", "native", "--allow-net", rule}
			who := u.ordinary()
			sh := func(script string) *exec.Cmd {
				cmd := u.command("exec", "--", "sh", "-ec", script)
				cmd.SysProcAttr = who
				return cmd
			}
			u.outcome(sh(strings.ReplaceAll(l.install, "REGISTRY", registry))).succeeds().lacks("denied")
			u.outcome(sh(l.test)).succeeds(l.passed).lacks("denied")
			u.background(sh("exec " + l.serve))
			u.outcome(sh("curl -fsS localhost:8000")).succeeds("42")
			if name == "node" {
				t.Run("chromium", func(t *testing.T) {
					testenv.Extended(t)
					u.outcome(sh(testenv.Tool(t, "chromium") + " --headless --disable-background-networking " +
						"--disable-component-update --no-first-run --dump-dom http://localhost:8000")).succeeds(">42<")
				})
			}
			u.outcome(sh(`sed -i 's/\* 7/* 8/' [aA]pp.*; ` + l.test)).fails()
		})
	}
}
