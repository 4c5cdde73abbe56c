package conformance

// This file has the helpers for cases that talk straight to the backend.

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/fileowner"
)

// interpreter is the first process of a direct sandbox. It runs each line of its stdin, which is source in hex, and
// then prints endOfOutput. Like glovebox's guest it is silent until spoken to, since an engine may attach late.
const interpreter = `
import sys
names = {}
while line := sys.stdin.buffer.readline():
    exec(bytes.fromhex(line.decode()), names)
    print("` + endOfOutput + `")
`

const endOfOutput = "-- end of output --"

// refusals defines a Python function which checks that an operation fails.
const refusals = `
def refused(operation, *arguments):
    try:
        operation(*arguments)
    except OSError:
        return
    raise SystemExit(f"{operation.__name__}{arguments} succeeded")
`

// spec describes a sandbox that runs plain Python and can write to the workspace.
func (c *testCase) spec() backend.Spec {
	owner := fileowner.For(c.workspace)
	return backend.Spec{
		Image:     c.Image,
		Argv:      []string{"python3", "-I", "-S", "-u", "-X", "utf8", "-c", interpreter},
		Mounts:    []backend.Mount{{Path: c.workspace, Access: backend.ReadWrite}},
		Workspace: c.workspace,
		UID:       owner.UID,
		GID:       owner.GID,
	}
}

// A directSandbox runs any number of snippets, which share their variables. The first to fail ends it.
type directSandbox struct {
	backend.Process
	c      *testCase
	output *bufio.Reader
}

// start starts a sandbox from a Spec that came from c.spec, and leaves it in the workspace.
func (c *testCase) start(spec backend.Spec) *directSandbox {
	c.Helper()
	// Cancelling at once holds the backend to its promise that the context has no effect after Start.
	ctx, cancel := context.WithTimeout(c.Context(), patience)
	process, err := c.backend.Start(ctx, spec)
	cancel()
	c.must(err)
	watchdog := time.AfterFunc(patience, func() { _ = process.Close() })
	c.Cleanup(func() {
		watchdog.Stop()
		if err := process.Close(); err != nil {
			c.Errorf("Close: %v", err)
		}
	})
	s := &directSandbox{Process: process, c: c, output: bufio.NewReader(process)}
	s.prints(fmt.Sprintf("import os; print(os.getcwd()); os.chdir(%q)", c.workspace)+refusals, "/")
	return s
}

// send starts a snippet, whose output receive then collects.
func (s *directSandbox) send(code string) {
	// If this fails the sandbox is gone, and receive says why.
	_, _ = fmt.Fprintf(s, "%x\n", code)
}

// receive returns what the snippet printed. If the sandbox ended instead, the error is its Cause.
func (s *directSandbox) receive() (string, error) {
	var printed strings.Builder
	for {
		line, err := s.output.ReadString('\n')
		if line == endOfOutput+"\n" {
			return strings.TrimSuffix(printed.String(), "\n"), nil
		}
		printed.WriteString(line)
		if err != nil {
			return printed.String(), errors.Join(s.Cause(), err)
		}
	}
}

// run runs a snippet that must succeed, and returns what it printed.
func (s *directSandbox) run(code string) string {
	s.c.Helper()
	s.send(code)
	printed, err := s.receive()
	s.c.must(err)
	return printed
}

func (s *directSandbox) prints(code, want string) {
	s.c.Helper()
	if got := s.run(code); got != want {
		s.c.Fatalf("the snippet printed %q, want %q:\n%s", got, want, code)
	}
}
