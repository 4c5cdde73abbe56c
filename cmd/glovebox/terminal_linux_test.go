package main

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A screen is a terminal's far side, where a person types and reads.
type screen struct {
	*testing.T
	keys *os.File
	log  string
	seen int
}

// expect types keys, and waits until text appears after whatever was last expected.
func (s *screen) expect(keys, text string) {
	s.Helper()
	_, _ = s.keys.WriteString(keys)
	testenv.Await(s, text, func() bool {
		shown, _ := os.ReadFile(s.log)
		i := strings.Index(string(shown[s.seen:]), text)
		if i >= 0 {
			s.seen += i + len(text)
		}
		return i >= 0
	})
}

func TestAShellOnATerminal(t *testing.T) {
	for _, backend := range []string{"native", "docker"} {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			cmd := exec.Command(testenv.Binary(t), testenv.Backend(t, backend)...)
			cmd.Args = append(cmd.Args, "exec", "--env", "PS1=ready>", "--", "bash", "--norc")
			cmd.Dir, cmd.Env = testenv.SharedDir(t), testenv.Env(t)
			cooked := freshTerminalState(t)
			keys, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
			if err != nil {
				t.Fatal(err)
			}
			log, err := os.CreateTemp(t.TempDir(), "screen")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() {
				_ = cmd.Process.Kill()
				if shown, _ := os.ReadFile(log.Name()); t.Failed() {
					t.Logf("the screen shows %q", shown)
				}
				_, _ = keys.Close(), log.Close()
			})
			go func() { _, _ = io.Copy(log, keys) }()
			s := &screen{T: t, keys: keys, log: log.Name()}

			s.expect("", "ready>")
			s.expect("stty size\r", "30 100")
			if err := pty.Setsize(keys, &pty.Winsize{Rows: 40, Cols: 120}); err != nil {
				t.Fatal(err)
			}
			s.expect("until stty size | grep ^40; do :; done\r", "40 120")
			s.expect("sh -c 'echo $((6*7)); exec sleep 600'\r", "42")
			s.expect("\x03", "ready>")
			s.expect("sh -c 'echo $((6*8)); exec sleep 600'\r", "48")
			s.expect("\x1a", "Stopped")
			s.expect("kill -9 %1; wait -f %1; exit 5\r", "exit")
			if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 5 {
				t.Errorf("the shell ended with %v", cmd.ProcessState)
			}
			if after, _ := term.GetState(int(keys.Fd())); !reflect.DeepEqual(after, cooked) {
				t.Errorf("the terminal was left as %v, and not %v", after, cooked)
			}
		})
	}
}

func TestBatchCountsItsLinesOnATerminal(t *testing.T) {
	dir := testenv.SharedDir(t)
	const calls = `{"tool": "exec", "arguments": {"command": "false"}}
{"tool": "exec", "arguments": {"command": "sleep 600", "timeout_ms": 600000}}`
	log, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	if err = errors.Join(err, os.WriteFile(filepath.Join(dir, "calls"), []byte(calls), 0o644)); err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(testenv.Binary(t), testenv.Backend(t, "native")...)
	cmd.Args = append(cmd.Args, "batch", "--output", "answers", "calls")
	cmd.Dir, cmd.Env = dir, testenv.Env(t)
	keys, err := pty.Start(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer keys.Close() // A hang-up ends the batch.
	go func() { _, _ = io.Copy(log, keys) }()
	s := &screen{T: t, keys: keys, log: log.Name()}
	s.expect("", "\r1 of 2 lines, 1 failed")
	s.expect("\x03", " \rglovebox: interrupted after 1 line")
	_ = cmd.Wait()
}

func freshTerminalState(t *testing.T) *term.State {
	keys, device, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer keys.Close()
	defer device.Close()
	state, _ := term.GetState(int(keys.Fd()))
	return state
}
