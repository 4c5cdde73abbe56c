package agents

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/scripted"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

const key = "sk-scripted-0123456789abcdefghij"

// A user has one application, glovebox, a new home and a repository. None of the test's environment reaches them.
type user struct {
	*testing.T
	app
	home, workspace string
	env             []string
	model           *scripted.Model

	ended  chan struct{}
	status int
	last   scripted.Request
}

func newUser(t *testing.T, app app) *user {
	testenv.Root(t)
	testenv.Backend(t, "native")
	u := &user{T: t, app: app, home: testenv.SharedDir(t), workspace: testenv.SharedDir(t)}
	var err error
	u.model, err = scripted.New()
	u.must(err)
	t.Cleanup(u.model.Close)
	u.save(u.home+"/.config/glovebox/config.toml", "backend = 'native'\n")
	u.save(u.home+"/.gitconfig", "[user]\nname = A User\nemail = user@example.com\n")
	u.must(os.Mkdir(u.home+"/bin", 0o755))
	u.must(os.Symlink(testenv.Binary(t), u.home+"/bin/glovebox"))
	u.env = []string{
		"PATH=" + u.home + "/bin:" + testenv.Need(t, "AGENTS") + ":" + testenv.Need(t, "NODE_BIN") + ":/usr/bin:/bin",
		"HOME=" + u.home, "LANG=C.UTF-8", "SHELL=/bin/bash", "DOCKER_HOST=unix://" + u.home + "/no-engine",
		"GEMINI_MODEL=gemini-2.5-pro", // Gemini CLI would otherwise ask another model which one to use.
		app.key + "=" + key, app.baseURL + "=" + u.model.URL + app.basePath,
	}
	u.run("git init -q && git commit -q --allow-empty -m start")
	return u
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) contains(text string, parts ...string) string {
	u.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			u.Errorf("%q is not in:\n%.3000s", part, text)
		}
	}
	return text
}

func (u *user) lacks(text string, parts ...string) {
	u.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			u.Errorf("%q is in:\n%.3000s", part, text)
		}
	}
}

func (u *user) save(path, text string) {
	u.must(os.MkdirAll(filepath.Dir(path), 0o755))
	u.must(os.WriteFile(path, []byte(text), 0o644))
}

func read(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return "(absent)"
	}
	return string(text)
}

// has checks a file of the workspace, which may be "(absent)".
func (u *user) has(name, want string) {
	u.Helper()
	if got := read(filepath.Join(u.workspace, name)); got != want {
		u.Errorf("%s holds %q, not %q", name, got, want)
	}
}

// command returns a script whose "$@" is args.
func (u *user) command(script string, args ...string) *exec.Cmd {
	cmd := exec.Command("sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = u.workspace, u.env
	return cmd
}

// run runs a script to its end, in the model's namespace like all else.
func (u *user) run(script string, args ...string) string {
	u.Helper()
	var output strings.Builder
	cmd := u.command(script, args...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &output, &output, time.Second
	u.must(u.model.Start(cmd))
	if _ = cmd.Wait(); !cmd.ProcessState.Success() {
		u.Fatalf("%s %q: %v\n%s", script, args, cmd.ProcessState, &output)
	}
	return output.String()
}

// start starts a command that will talk to the model, and waits for its first turn.
func (u *user) start(argv ...string) {
	u.Helper()
	output, err := os.Create(u.home + "/output")
	u.must(err)
	defer output.Close()
	cmd := u.command(`exec "$@"`, argv...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = output, output, &syscall.SysProcAttr{Setpgid: true}
	u.must(u.model.Start(cmd))
	ended := make(chan struct{})
	u.ended = ended
	go func() {
		_ = cmd.Wait()
		u.status = cmd.ProcessState.ExitCode()
		close(ended)
	}()
	u.Cleanup(func() {
		select {
		case <-ended:
		default:
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
			<-ended
		}
	})
	u.await()
}

func (u *user) output() string { return read(u.home + "/output") }

// await returns what is new in the application's next turn.
func (u *user) await() string {
	u.Helper()
	var err error
	if u.last, err = u.model.Next(u.ended); err != nil {
		u.Fatalf("%v:\n%s", err, u.output())
	}
	return u.last.News
}

// expect has the model call a tool, and checks that what it is told has each of parts.
func (u *user) expect(call scripted.Answer, parts ...string) string {
	u.Helper()
	u.model.Answer(call)
	return u.contains(u.await(), parts...)
}

// finish ends the turn, and returns the application's output once it has succeeded.
func (u *user) finish() string {
	u.Helper()
	for err := error(nil); err == nil; _, err = u.model.Next(u.ended) {
		u.model.Answer(scripted.Say("All done."))
	}
	select {
	case <-u.ended:
	default:
		u.Fatalf("the application did not end:\n%s", u.output())
	}
	if u.status != 0 {
		u.Errorf("the exit status is %d:\n%s", u.status, u.output())
	}
	return u.contains(u.output(), "All done.")
}

// open runs a command on a terminal of that size, which tmux keeps.
func (u *user) open(columns, rows string, argv ...string) {
	testenv.Tool(u.T, "tmux")
	u.tmux(append([]string{"new-session", "-d", "-x", columns, "-y", rows, "sh", "-c", `"$@"; echo "status $?"; cat`,
		"sh"}, argv...)...)
	u.Cleanup(func() {
		if u.Failed() {
			u.Log(u.screen())
		}
		u.tmux("kill-server")
		for _, pid := range testenv.Marked("HOME=" + u.home + "\x00") { // Codex leaves a daemon.
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
}

func (u *user) tmux(args ...string) string { return u.run(`tmux -S "$HOME/tmux" "$@"`, args...) }

func (u *user) screen() string { return u.tmux("capture-pane", "-p") }

// see waits until the terminal shows text, and returns all that it shows.
func (u *user) see(text string) (screen string) {
	u.Helper()
	testenv.Await(u.T, "the screen shows "+text, func() bool {
		time.Sleep(100 * time.Millisecond)
		screen = u.screen()
		return strings.Contains(screen, text)
	})
	return screen
}
