package ports

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

// A greeter stands for a run that listens on port 8000.
type greeter struct{ address string }

func newGreeter(t *testing.T, greeting string) greeter {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go serve(listener, func(conn net.Conn) {
		name, _ := io.ReadAll(conn)
		fmt.Fprintf(conn, "%s %s", greeting, name)
	})
	return greeter{listener.Addr().String()}
}

func (greeter) Ports(context.Context) []uint16 { return []uint16{8000} }

func (g greeter) Dial(context.Context, uint16) gate.Conn {
	conn, err := net.Dial("tcp", g.address)
	if err != nil {
		return nil
	}
	return conn.(*net.TCPConn)
}

func greet(conn gate.Conn) string {
	defer conn.Close()
	_, _ = io.WriteString(conn, "you")
	_ = conn.CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func visit(r *Registry, caller Run) string {
	found, err := r.Find(context.Background(), caller, 8000)
	if found == nil {
		return fmt.Sprint(err)
	}
	return greet(found.Dial(context.Background(), 8000))
}

func TestRunsMeetWithinAndAcrossProcesses(t *testing.T) {
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	here := &Registry{Dir: dir}
	for name, there := range map[string]*Registry{"one process": here, "two": {Dir: dir}} {
		reach := Reach{Mode: policy.WorkspaceWrite, Grants: []string{"--read /a"}, Limits: []string{"--hide x"}}
		expect := func(caller Run, want string) {
			t.Helper()
			if got := visit(here, caller); !strings.Contains(got, want) {
				t.Errorf("%s: %+v got %q, want %q", name, caller, got, want)
			}
		}
		remove := there.Add(Run{"a", "/w", reach}, newGreeter(t, "hello"))
		expect(Run{"me", "/w", reach}, "hello you")
		expect(Run{"me", "/w", Reach{Mode: reach.Mode, Grants: []string{"--read /b", "--read /a"}}}, "hello you")
		expect(Run{"me", "/other", reach}, "<nil>")
		expect(Run{"me", "/w", Reach{Mode: reach.Mode}}, "has --read /a")
		expect(Run{"me", "/w", Reach{policy.ReadOnly, reach.Grants, nil}}, "runs under workspace-write")
		expect(Run{"me", "/w", Reach{reach.Mode, reach.Grants, []string{"--hide y"}}}, "not held to --hide y")

		removeSecond := there.Add(Run{"b", "/w", reach}, newGreeter(t, "hi"))
		expect(Run{"me", "/w", reach}, "runs a and b both listen")
		remove()
		expect(Run{"me", "/w", reach}, "hi you")
		removeSecond()
		expect(Run{"me", "/w", reach}, "<nil>")
		if left, _ := os.ReadDir(dir); len(left) > 0 {
			t.Errorf("%s: left %v", name, left)
		}
	}
}

func TestAPublishedPortPassesToTheNextProcess(t *testing.T) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().(*net.TCPAddr)
	_ = free.Close()
	answers := func() bool {
		conn, err := net.DialTCP("tcp", nil, address)
		return err == nil && greet(conn) == "hello you"
	}
	dir := t.TempDir()
	first, second := &Registry{Dir: dir}, &Registry{Dir: dir}
	short, end := context.WithCancel(t.Context())
	first.Publish(short, "/w", uint16(address.Port), 8000)
	second.Publish(t.Context(), "/w", uint16(address.Port), 8000)
	defer second.Add(Run{ID: "a", Workspace: "/w"}, newGreeter(t, "hello"))()
	if !answers() {
		t.Error("the process that holds the port did not lead to the other's run")
	}
	end()
	testenv.Await(t, "the port to pass on", func() bool { return short.Err() != nil && answers() })
}
