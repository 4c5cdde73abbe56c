package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// startServer runs a real server on a free loopback port, which it returns.
func (u *user) startServer(command func(port string) *exec.Cmd) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	u.must(err)
	u.must(free.Close())
	_, port, _ := net.SplitHostPort(free.Addr().String())
	server := command(port)
	u.must(server.Start())
	u.Cleanup(func() {
		_ = server.Process.Signal(os.Interrupt) // Killed, PostgreSQL would leave its children.
		_ = server.Wait()
	})
	testenv.Await(u, server.Path+" listens", func() bool {
		conn, err := net.Dial("tcp", free.Addr().String())
		return err == nil && conn.Close() == nil
	})
	return port
}

func TestARedisClientNeedsOnlyARule(t *testing.T) {
	u := newUser(t, "native")
	u.needs("redis")
	port := u.startServer(func(port string) *exec.Cmd {
		return exec.Command(testenv.Tool(u, "redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", u.home)
	})
	code := "import redis; print('count', redis.Redis(port=" + port + ").incr('n'))"
	u.cli(code, "--allow-net", "localhost:"+port).succeeds("count 1")
	u.cli(code).fails("add --allow-net 127.0.0.1:" + port).lacks("count 2")
}

func TestAPostgreSQLClientNeedsOnlyARule(t *testing.T) {
	prefix, data := testenv.Need(t, "POSTGRESQL"), testenv.SharedDir(t)
	if err := os.Chmod(data, 0o777); err != nil {
		t.Fatal(err)
	}
	// The server refuses to run as root.
	postgres := func(program string, arguments ...string) *exec.Cmd {
		argv := append([]string{filepath.Join(prefix, "bin", program), "-D", data + "/db"}, arguments...)
		if os.Getuid() == 0 {
			argv = append([]string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}, argv...)
		}
		return exec.Command(argv[0], argv[1:]...)
	}
	if out, err := postgres("initdb", "--no-sync", "--username", "app").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	port := (&user{T: t}).startServer(func(port string) *exec.Cmd {
		return postgres("postgres", "-h", "127.0.0.1", "-p", port, "-k", "")
	})
	testenv.Await(t, "PostgreSQL has started", func() bool {
		return exec.Command(prefix+"/bin/pg_isready", "-h", "127.0.0.1", "-p", port).Run() == nil
	})

	code := fmt.Sprintf(`
import subprocess
query = "select n from generate_series(1, 100000) n"
rows = subprocess.check_output(["%s/bin/psql", "postgresql://app@localhost:%s/postgres", "-Atc", query])
print("sum", sum(map(int, rows.split())))`, prefix, port)
	onEachBackend(t, func(u *user) {
		u.cli(code, "--read", prefix, "--allow-net", "localhost:"+port).succeeds("sum 5000050000")
		u.cli(code, "--read", prefix).fails("Connection refused", "--allow-net")
	})
}

func TestAWebSocketLibraryNeedsOnlyARule(t *testing.T) {
	onEachBackend(t, func(u *user) {
		// The image lacks the library, which is pure Python.
		if err := os.CopyFS(u.path("websockets"), os.DirFS("/usr/lib/python3/dist-packages/websockets")); err != nil {
			testenv.Absent(u, "python3-websockets is not installed: %v", err)
		}
		port := u.startServer(func(port string) *exec.Cmd {
			return exec.Command(systemPython, "-c", `
import asyncio, sys, websockets
async def echo(peer):
    async for message in peer:
        await peer.send(message)
async def main():
    async with websockets.serve(echo, "127.0.0.1", sys.argv[1]):
        await asyncio.Future()
asyncio.run(main())`, port)
		})
		code := `
import asyncio, os, websockets
async def main():
    async with websockets.connect("ws://echo.localhost:` + port + `") as peer:
        for message in ("你好", os.urandom(500_000)):
            await peer.send(message)
            print(await peer.recv() == message)
    print("closed with", peer.close_code)
asyncio.run(main())`
		u.cli(code, "--allow-net", "echo.localhost:"+port).succeeds("True\nTrue\nclosed with 1000")
		u.cli(code, "--allow-net", "other.localhost:"+port).fails("--allow-net echo.localhost").lacks("True")
	})
}

func TestAiohttpUsesASecretThatItNeverSees(t *testing.T) {
	u := newUser(t, "native")
	u.needs("aiohttp")
	const key = "the-real-key"
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer "+key, " ", r.Header.Get("Authorization"))
	}))
	defer api.Close()
	host := fmt.Sprint("api.localhost:", api.Listener.Addr().(*net.TCPAddr).Port)
	config := u.write(filepath.Join(u.home, "config.toml"), fmt.Sprintf(`allow_net = [%[1]q]
[secrets.api]
env = "API_KEY"
hosts = [%[1]q]
programs = true
allow = ["GET /v1/*"]`, host))
	u.env = append(u.env, "API_KEY="+key)
	u.cli(`
import aiohttp, asyncio
async def main():
    async with aiohttp.ClientSession("http://`+host+`", headers={"Authorization": "unused"}) as session:
        for path in ("/v1/models", "/keys"):
            response = await session.get(path)
            print(response.status, await response.text())
asyncio.run(main())`, "--config", config).
		succeeds("200 true Bearer [secret:api]", "403 ", `add "GET /keys"`).lacks(key).lacks("--env gives")
	u.cli("pass", "--config", config, "--env", "API_KEY").succeeds("--env gives programs the value").lacks(key)
}
