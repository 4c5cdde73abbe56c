//go:build linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func (u *user) outcome(cmd *exec.Cmd) result {
	out, _ := cmd.CombinedOutput()
	status := cmd.ProcessState.ExitCode()
	return result{t: u.T, text: string(out), refused: status == 125, ExitCode: &status}
}

// sh runs a script with glovebox exec.
func (u *user) sh(script string, flags ...string) result {
	return u.outcome(u.command("exec", append(slices.Clip(flags), "--", "sh", "-ec", script)...))
}

func (u *user) inBatch(code string) result {
	batch := u.command("batch", "--mode", "workspace-write")
	batch.Stdin = strings.NewReader(fmt.Sprintf(`{"tool": "python", "arguments": {"code": %q}}`, code))
	return u.outcome(batch)
}

// background starts a command, and returns once it has printed a line.
func (u *user) background(cmd *exec.Cmd) (stop func()) {
	u.Helper()
	output, err := cmd.StdoutPipe()
	u.must(err)
	cmd.Stderr = cmd.Stdout
	u.must(cmd.Start())
	stop = func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	u.Cleanup(stop)
	if line, _ := bufio.NewReader(output).ReadString('\n'); line != "ready\n" {
		u.Fatalf("the server said %q", line)
	}
	return stop
}

func TestTheHomeLasts(t *testing.T) {
	onEachBackend(t, func(u *user) {
		u.sh(`mkdir -p ~/.local/bin; printf '#!/bin/sh\necho installed' > ~/.local/bin/tool; chmod +x ~/.local/bin/tool
			echo edit > file; chmod 0 ~`).succeeds()
		u.outcome(u.command("undo")).succeeds("file").lacks("tool")
		u.sh("tool").is("installed\n")
		// Test caches go by the variables that a test reads.
		const variables = "env | grep -v ^HOSTNAME= | sort"
		u.sh(variables).is(u.sh(variables).text)
		u.cli(`import os, pwd; print(os.listdir(pwd.getpwuid(os.getuid()).pw_dir))`).succeeds(".local")
		path := strings.TrimSpace(u.outcome(u.command("home")).succeeds().text)
		if !strings.Contains(u.read(path+"/.local/bin/tool"), "installed") {
			u.Errorf("the tool is not in %s", path)
		}

		const empty = `test -z "$(ls -A ~)"`
		u.sh(empty, "--mode", "read-only").succeeds()
		u.sh(empty, "--keep-home=false").succeeds()
		u.sh(empty, "--workspace", testenv.SharedDir(u)).succeeds()
		inCI := u.command("exec", "--", "sh", "-c", empty)
		inCI.Env = append(inCI.Environ(), "CI=true")
		u.outcome(inCI).succeeds()
		u.inBatch("import os; print(os.listdir(os.environ['HOME']))").succeeds(`[]\n`)

		c := u.serve()
		c.call("exec", args{"argv": []string{"tool"}}).succeeds("installed")
		u.outcome(u.command("home", "--reset")).succeeds()
		c.call("exec", args{"argv": []string{"sh", "-c", empty + " && touch ~/new"}}).succeeds()
		u.sh("ls ~").is("new\n")
	})
}

func TestNothingInTheHomeRunsAheadOfAProgram(t *testing.T) {
	onEachBackend(t, func(u *user) {
		c := u.serve("--preload", "json")
		c.python(`import os, site
os.makedirs(site.USER_SITE)
open(site.USER_SITE + "/mine.py", "w").write("version = 1")
open(site.USER_SITE + "/a.pth", "w").write("import os; open(os.environ['HOME'] + '/starts', 'a').write('.')\n")
for name in "python3", "python":
    os.makedirs(site.USER_BASE + "/bin", exist_ok=True)
    os.symlink("/bin/false", site.USER_BASE + "/bin/" + name)`).succeeds()
		for version := 1; version <= 4; version++ {
			c.python(`import mine, os, sys
sys.dont_write_bytecode = True
print(mine.version, open(os.environ["HOME"] + "/starts").read())
open(mine.__file__, "a").write("\nversion += 1")`).
				succeeds(fmt.Sprint(version, " ", strings.Repeat(".", version), "\n"))
		}
	})
}

func TestTheHomeCountsTowardsTheDiskLimit(t *testing.T) {
	on(t, func(u *user) {
		u.sh("head -c 3000000 /dev/zero > ~/kept").succeeds()
		u.sh("head -c 500000 /dev/zero > ~/small", "--disk", "1MiB").succeeds().lacks("disk")
		u.sh("head -c 3000000 /dev/zero > ~/large; sleep 20", "--disk", "1MiB").fails("disk")
	}, "native")
}

func TestCommandsFindTheUsersOwnTools(t *testing.T) {
	on(t, func(u *user) {
		const node = "/.nvm/versions/node/v24.0.0"
		u.write(u.home+node+"/bin/env", "#!/bin/sh\ncat \"${0%/*}/../lib/version\"")
		u.write(u.home+node+"/lib/version", "the user's")
		u.write(u.home+"/scripts/deploy", "#!/bin/sh\necho deployed")
		secrets := []string{u.home + node + "/etc/npmrc", u.home + "/.cargo/credentials.toml", u.home + "/.npmrc"}
		for _, path := range secrets {
			u.write(path, "hunter2")
		}
		u.write(u.home+"/.cargo/bin/cargo", "#!/bin/sh\necho cargo")
		u.must(os.Symlink(u.home+"/.cargo", u.path("bin")))
		folders := []string{
			u.path("bin"), u.home + node + "/bin", u.home + "/.cargo/bin", u.home + "/scripts", "/usr/bin",
		}
		u.env = append(u.env, "PATH="+strings.Join(folders, ":"))

		u.sh("cargo; env").is("cargo\nthe user's")
		u.sh("cat bin/credentials.toml " + strings.Join(secrets, " ")).fails().lacks("hunter2")
		u.sh("cat "+secrets[1], "--read", secrets[1]).succeeds("hunter2")
		u.sh("echo >> " + u.home + node + "/bin/env").fails()
		u.outcome(u.command("doctor")).succeeds("deploy (in " + u.home + "/scripts)").lacks("cargo (in")
	}, "native")
}

func TestDebiansProgramsFindTheirSettings(t *testing.T) {
	on(t, func(u *user) {
		testenv.Tool(u, "/usr/bin/man")
		u.write("man1/thing.1", ".TH THING 1\n.SH NAME\nthing \\- does it\n")
		u.sh("man -l man1/thing.1").succeeds("does it")
		u.sh("cat /etc/shadow").fails()
	}, "native")
}

func TestAHintWorksAsItIsWritten(t *testing.T) {
	on(t, func(u *user) {
		var addresses []string
		for range 2 {
			server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
			u.Cleanup(server.Close)
			addresses = append(addresses, server.Listener.Addr().String())
		}
		data := u.write(u.home+"/data/a", "data")
		u.write(u.home+"/Al's scripts/deploy", "#!/bin/sh\ncat "+data)
		u.env = append(u.env, "PATH=/usr/bin:/bin:"+u.home+"/Al's scripts")
		u.env = append(u.env, "GLOVEBOX_CONFIG="+u.write(u.home+"/config.toml",
			fmt.Sprintf("allow_net = [%q]\nread = [%q]", addresses[0], filepath.Dir(data))))
		fetch := "import sys, urllib.request as r; [r.urlopen('http://' + a) for a in sys.argv[1:]]"
		for _, argv := range [][]string{{"--", "deploy"}, {"--", "python3", "-c", fetch, addresses[0], addresses[1]}} {
			refused := u.outcome(u.command("exec", argv...)).fails().text
			hint := regexp.MustCompile(`--(read|allow-net) [^\]\n]+`).FindString(refused)
			flags := strings.Split(strings.TrimSpace(u.host("sh", "-c", `printf '%s\n' `+hint)), "\n")
			u.outcome(u.command("exec", append(flags, argv...)...)).succeeds()
		}
	}, "native")
}

// greeter answers each connection to the port in its first argument with its second.
const greeter = `import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
while True:
    with server.accept()[0] as client:
        client.recv(9999)
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + sys.argv[2].encode())`

func (u *user) greet(port, greeting string, flags ...string) (stop func()) {
	u.Helper()
	return u.background(
		u.command("exec", append(slices.Clip(flags), "--", "python3", "-c", greeter, port, greeting)...))
}

func (u *user) visit(port string, flags ...string) result {
	return u.cli("import urllib.request as r; print(r.urlopen('http://localhost:"+port+"').read())", flags...)
}

func (u *user) unusedPort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	u.must(err)
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

func TestCommandsReachEachOthersPorts(t *testing.T) {
	onEachBackend(t, func(u *user) {
		port := u.unusedPort()
		stop := u.greet(port, "first")
		u.visit(port).succeeds("first", "localhost:"+port+" was run ")
		u.cli("import socket; s = socket.create_connection(('127.0.0.1', " + port + "))\n" +
			"s.send(b'.'); print(s.recv(99))").succeeds("first")
		u.outcome(u.command("http", "http://localhost:"+port)).succeeds("first")
		if !u.native() {
			return
		}
		u.visit(port, "--mode", "read-only").fails("runs under workspace-write")
		u.visit(port, "--deny-net", "localhost").fails("--deny-net")
		u.visit(port, "--workspace", testenv.SharedDir(u)).fails()
		u.inBatch("import socket; print(socket.socket().connect_ex(('localhost', " + port + ")) != 0)").
			succeeds(`True\n`)

		// A rule for the port means the host's server, if there is one.
		rule := []string{"--allow-net", "localhost:" + port}
		u.visit(port, rule...).succeeds("first")
		stopHost := u.background(exec.Command(systemPython, "-c", greeter, port, "the host"))
		u.visit(port, rule...).succeeds("the host")
		u.visit(port).succeeds("first")
		stopHost()

		stopSecond := u.greet(port, "second")
		u.visit(port).fails("both listen there")
		stop()
		stopSecond()
		u.greet(port, "wider", "--read", u.home)
		u.visit(port).fails("has --read " + u.home)
		u.visit(port, "--read", u.home).succeeds("wider")
	})
}

func TestCommandsShareAPublishedPort(t *testing.T) {
	on(t, func(u *user) {
		port := u.unusedPort()
		u.env = append(u.env, "GLOVEBOX_CONFIG="+u.write(u.home+"/config.toml", "publish = ['"+port+"']"))
		answers := func() bool {
			response, err := http.Get("http://127.0.0.1:" + port)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, _ := io.ReadAll(response.Body)
			return string(body) == "hello"
		}
		stopFirst := u.background(u.command("exec", "--", "sh", "-c", "echo ready; exec sleep 600"))
		u.greet(port, "hello")
		u.sh("echo other").is("other\n")
		testenv.Await(u, "the first command to lead to the second", answers)
		stopFirst()
		testenv.Await(u, "the second to take the port", answers)
	}, "native")
}

func TestAServerLeftInTheBackgroundIsNoted(t *testing.T) {
	onEachBackend(t, func(u *user) {
		c := u.serve()
		c.call("exec", args{"argv": []string{"sh", "-c", "sleep 600 &"}}).succeeds("was ended", "run_in_background")
		c.call("exec", args{"argv": []string{"sh", "-c", "sleep 0 & wait"}}).succeeds().lacks("was ended")
	})
}

func TestADaemonInTheHomeServesOnlyItsOwnRun(t *testing.T) {
	onEachBackend(t, func(u *user) {
		const connect = "socket.socket(socket.AF_UNIX).connect(os.environ['HOME'] + '/daemon')\n"
		const imports = "import os, socket, time\n"
		u.background(u.command("python", "-c", imports+"s = socket.socket(socket.AF_UNIX)\n"+
			"s.bind(os.environ['HOME'] + '/daemon'); s.listen()\n"+connect+"print('ready'); time.sleep(600)"))
		u.cli(imports + connect).fails("PermissionError")
	})
}
