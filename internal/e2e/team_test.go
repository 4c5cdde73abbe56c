package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// team starts a server with these tenants, and returns a client for each.
func (u *user) team(names ...string) (clients []*client) {
	u.Helper()
	const suffix = "-0123456789abcdef"
	config := ""
	for _, name := range names {
		u.write(filepath.Join(u.home, name+".token"), name+suffix)
		config += fmt.Sprintf("[tenants.%s]\ntoken_file = '%[1]s.token'\nworkspace = '%s'\n", name, u.path(name))
	}
	configFile := u.write(filepath.Join(u.home, "team.toml"), config)
	cmd := u.command("serve", "--listen", "127.0.0.1:0", "--pool", "1", "--config", configFile)
	var log tail.Buffer
	cmd.Stderr = &log
	u.must(cmd.Start())
	u.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
		u.Logf("the server said:\n%s", &log)
	})
	url := ""
	testenv.Await(u, "the server listens", func() bool {
		url = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(log.String())
		return url != ""
	})
	for _, name := range names {
		bearer := testenv.Bearer{Token: name + suffix, Next: http.DefaultTransport}
		transport := &mcp.StreamableClientTransport{Endpoint: url + "/mcp", HTTPClient: &http.Client{Transport: bearer}}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(u.Context(), transport, nil)
		u.must(err)
		u.Cleanup(func() { _ = session.Close() })
		clients = append(clients, &client{user: u, session: session})
	}
	return clients
}

func TestEachTenantHasItsOwnPackages(t *testing.T) {
	u := newUser(t, "docker")
	x := u.newIndex()
	wheel := x.wheel("app", "1.0")
	team := u.team("one", "two")
	one, two := team[0], team[1]

	const where = "import app; print(app.__file__, end='')"
	file := one.python(where, "app").succeeds("/app").text
	look := fmt.Sprintf("import os; print(os.path.exists(%q))", file)
	one.python(look).is("True\n")
	two.python(look).is("False\n")

	two.python(where, "app").succeeds("/app").lacks(file)
	one.python(where, "app").is(file)
	if n := x.count(wheel).Load(); n != 2 {
		t.Errorf("the wheel was fetched %d times, and should be once for each tenant", n)
	}
}
