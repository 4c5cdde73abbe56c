package stage

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/internal/rights"
	"github.com/glovebox-sh/glovebox/backend/internal/stage/executor"
)

// newStage also returns a function that closes the Conn, waits for the stage, and returns what was printed.
func newStage(t *testing.T) (*Conn, func() string) {
	ours, theirs, err := rights.Pair(unix.SOCK_STREAM)
	if err != nil {
		t.Fatal(err)
	}
	defer theirs.Close()
	var printed strings.Builder
	cmd := &exec.Cmd{Path: "/proc/self/exe", Env: Env(), ExtraFiles: []*os.File{theirs}, Stdout: &printed}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return NewConn(ours), func() string {
		_, _ = ours.Close(), cmd.Wait()
		return printed.String()
	}
}

func echo(steps []Step, args ...string) *Script {
	return Plan{
		Steps: steps, Programs: []string{"/missing", "/bin/sh"},
		Argv: append([]string{"sh", "-c", `printf '%s|' "$V" "$@"`, "sh"}, args...), Env: []string{"V=set"},
	}.Compile()
}

func TestAnyTextReachesTheProgramWhole(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		args := make([]string, 1+random.IntN(40))
		for i := range args {
			text := make([]byte, random.IntN(1<<random.IntN(15)))
			for j := range text {
				text[j] = byte(1 + random.IntN(255))
			}
			args[i] = string(text)
		}
		conn, finish := newStage(t)
		err := conn.Exec(echo(nil, args...))
		if got, want := finish(), "set|"+strings.Join(args, "|")+"|"; err != nil || got != want {
			t.Fatalf("got %d bytes and %v, want %d", len(got), err, len(want))
		}
	}
}

func TestAScriptEndsAtTheStepThatFails(t *testing.T) {
	dir, _ := filepath.EvalSymlinks(t.TempDir())
	link := Step{Op: Link, Path: dir + "/link", Data: dir}
	for name, c := range map[string]struct {
		step Step
		want error
	}{
		"none":             {Step{Op: Create, Path: dir + "/file", Data: "text", N: 0o600}, nil},
		"a missing folder": {Step{Op: Mkdir, Path: dir + "/missing/folder"}, unix.ENOENT},
		"a link":           {Step{Op: Seal, Path: dir + "/link/file"}, unix.ELOOP},
		"a NUL":            {Step{Op: Mkdir, Path: dir + "/new\x00/folder"}, unix.EINVAL},
		"an unknown op":    {Step{Op: "unknown"}, unix.EINVAL},
	} {
		_ = os.Remove(link.Path)
		conn, finish := newStage(t)
		err := conn.Exec(echo([]Step{link, c.step}))
		failure, failed := errors.AsType[*Failure](err)
		if ran := finish() != ""; !errors.Is(err, c.want) || ran == failed || failed && failure.Step != c.step {
			t.Errorf("with %s: got %v, and the program ran: %v", name, err, ran)
		}
	}
}

func TestPartOfAScriptNeverRuns(t *testing.T) {
	made := t.TempDir() + "/made"
	script := echo([]Step{{Op: Mkdir, Path: made}}).encoded
	for _, size := range []int{7, len(script) / 2, len(script) - 1, len(script)} {
		conn, finish := newStage(t)
		_, _ = conn.Write(script[:size])
		finish()
		if _, err := os.Stat(made); (err == nil) != (size == len(script)) {
			t.Errorf("after %d bytes of %d: %v", size, len(script), err)
		}
	}
	if err := echo(nil, strings.Repeat("x", executor.Capacity)).err; !errors.Is(err, unix.E2BIG) {
		t.Errorf("a script that is too long gave %v", err)
	}
}
