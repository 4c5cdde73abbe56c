package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// startRedis returns the port of a real server on loopback.
func (u *user) startRedis() string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	u.must(err)
	u.must(free.Close())
	_, port, _ := net.SplitHostPort(free.Addr().String())
	redis := exec.Command(testenv.Tool(u, "redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", u.home)
	u.must(redis.Start())
	u.Cleanup(func() {
		_ = redis.Process.Kill()
		_ = redis.Wait()
	})
	testenv.Await(u, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", free.Addr().String())
		return err == nil && conn.Close() == nil
	})
	return port
}

func TestARedisClientNeedsOnlyARule(t *testing.T) {
	u := newUser(t, "native")
	u.needs("redis")
	port := u.startRedis()
	code := "import redis; print('count', redis.Redis(port=" + port + ").incr('n'))"
	u.cli(code, "--allow-net", "localhost:"+port).succeeds("count 1")
	u.cli(code).fails("add --allow-net 127.0.0.1:" + port).lacks("count 2")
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
