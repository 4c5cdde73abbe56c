package dsh_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// dshHint is in DSH's own offer of an escalation for a command.
const dshHint = "retry this exact command"

func withShell(config object) object {
	config["shell"] = true
	return config
}

func bash(command string) object { return object{"command": command, "description": "Try it"} }

func bashWith(command string, more object) object {
	arguments := bash(command)
	for name, value := range more {
		arguments[name] = value
	}
	return arguments
}

func (h *harness) lacks(text string, parts ...string) {
	h.t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			h.t.Errorf("%q is in:\n%.3000s", part, text)
		}
	}
}

// withSecrets gives DSH a home folder with a private file, and a workspace with hidden ones. It returns a command that
// reads the first. The home folder is not in /tmp, which DSH's own sandbox covers too.
func (h *harness) withSecrets(moreConfig string) (readsHome string) {
	home, err := os.MkdirTemp("/var/tmp", "gbtest")
	must(h.t, err)
	h.t.Cleanup(func() { _ = os.RemoveAll(home) })
	h.env = append(h.env, "HOME="+home)
	h.write(home+"/.ssh/id", "the private key")
	h.write(h.home+"/glovebox/config.toml", "hide = ['*.secret', 'keys']\nenv = ['COLOUR=blue']\n"+moreConfig)
	h.write(h.workspace+"/app.secret", "token hunter2\n")
	h.write(h.workspace+"/keys/id", "token hunter3\n")
	h.write(h.workspace+"/sub/notes.txt", "token of thanks\n")
	return "cat " + home + "/.ssh/id"
}

// This is the control of the tests below.
func TestTheShellIsLeftAloneByDefault(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "bwrap")
	h := installed(t, on(t, "native"))
	readsHome := h.withSecrets("")
	h.start()
	h.expect("bash", bash(readsHome+"; cat app.secret"), "the private key", "hunter2")
	h.expect("read", object{"file_path": "app.secret"}, "hunter2")
	h.expect("grep", object{"pattern": "token"}, "hunter2", "hunter3", "of thanks")
	h.finish()
}

func TestShellInGlovebox(t *testing.T) {
	t.Parallel()
	h := installed(t, withShell(on(t, "native")))
	readsHome := h.withSecrets("")
	h.start()

	text := h.expect("bash", bash(readsHome+"; cat app.secret keys/id sub/notes.txt"), "of thanks", "[exit code: 1]")
	h.lacks(text, "the private key", "hunter")
	inSub := bashWith(`echo "$PWD $COLOUR $NO_COLOR $DEEPSEEK_BASE_URL."; exit 3`, object{"workdir": "sub"})
	h.expect("bash", inSub, h.workspace+"/sub blue 1 .", "[exit code: 3]")
	h.lacks(h.call("bash", bash("ls absent")), "[sandbox")
	h.expect("bash", bash("touch /usr/planted"), "[sandbox: file access denied under workspace-write mode]", dshHint)

	h.write(h.workspace+"/hold.py", testenv.Holder("job"))
	h.expect("bash", bashWith("python3 hold.py", object{"run_in_background": true}), "bash-1")
	h.awaitHeld("job", true)
	h.call("job_kill", object{"job_id": "bash-1"})
	h.awaitHeld("job", false)

	h.call("bash", bashWith("cd sub; python3 -m http.server 8000", object{"run_in_background": true}))
	const fetch = "curl -s --retry 60 --retry-all-errors --retry-delay 1 localhost:8000/notes.txt"
	h.expect("bash", bash(fetch), "token of thanks", "localhost:8000 was run ")
	h.expect("exec", object{"command": fetch}, "token of thanks")
	h.call("job_kill", object{"job_id": "bash-2"})

	h.expect("exec", object{"command": "echo from a job", "run_in_background": true}, "started background job exec-1")
	h.expect("job_output", object{"job_id": "exec-1", "wait": true}, "from a job\n", "[status: completed")

	checkUndo(h)
	checkFileTools(h)
	h.finish()
}

func checkUndo(h *harness) {
	text := h.expect("bash", bash("rm -r sub; echo new > new.txt"), "[changed: ", "+new.txt", "-sub/notes.txt")
	h.expect("exec", object{"command": "echo later > later.txt"}, "+later.txt")
	h.expect("undo", object{"run_id": between(text, "undo with run_id ", "]")}, "+sub/notes.txt")
	h.has("sub/notes.txt", "token of thanks\n")
	h.has("new.txt", "(absent)")
	h.has("later.txt", "later\n")

	// With no id, it is the session's last run, whichever process ran it.
	h.call("bash", bash("echo spoiled > later.txt"))
	h.has("later.txt", "spoiled\n")
	h.call("undo", object{})
	h.has("later.txt", "later\n")

	first := between(h.expect("bash", bash("echo one > later.txt"), "~later.txt"), "undo with run_id ", "]")
	h.call("bash", bash("echo two > later.txt"))
	h.expect("changes", object{}, first, "(undone)")
	h.expect("changes", object{"since": first}, "-later\n+two")
	h.expect("undo", object{"to": first}, "and everything since")
	h.has("later.txt", "later\n")
}

func checkFileTools(h *harness) {
	const refusal = "is hidden by glovebox's config"
	must(h.t, os.Symlink("../keys", h.workspace+"/sub/link"))
	for _, path := range []string{"app.secret", h.workspace + "/keys/id", "sub/link/id", "sub/../app.secret"} {
		h.expect("read", object{"file_path": path}, refusal)
	}
	h.expect("write", object{"file_path": "sub/link/new", "content": "planted"}, refusal)
	h.has("keys/new", "(absent)")
	h.expect("str_replace_editor", object{"command": "view", "path": h.workspace + "/app.secret"}, refusal)
	h.expect("grep", object{"pattern": "token", "path": "keys"}, refusal)
	h.expect("grep", object{"pattern": "token", "path": h.workspace + "/sub/link/.."}, "after a link")
	h.lacks(h.expect("grep", object{"pattern": "token"}, "Found 1 match", "of thanks"), "hunter")
	h.lacks(h.expect("glob", object{"pattern": "*"}, "notes.txt"), "app.secret", "keys/id")
	h.expect("read", object{"file_path": "sub/notes.txt"}, "of thanks")

	// A file that comes to match a pattern is hidden from then on.
	h.write(h.workspace+"/later.secret", "token hunter4\n")
	h.expect("read", object{"file_path": "later.secret"}, refusal)

	// What commands cannot see or plant, these tools cannot either.
	h.write(h.workspace+"/.env", "API_TOKEN=hunter5\n")
	h.expect("read", object{"file_path": ".env"}, "it holds a secret")
	h.lacks(h.call("grep", object{"pattern": "API_TOKEN", "path": ".env"}), "hunter5")
	h.write(h.workspace+"/.vscode/tasks.json", "the tasks")
	h.expect("read", object{"file_path": ".vscode/tasks.json"}, "the tasks")
	for _, path := range []string{".vscode/tasks.json", ".mcp.json", ".claude/settings.json", "allowed.json"} {
		h.call("write", object{"file_path": path, "content": "planted"})
		if isPlanted := h.read(path) == "planted"; isPlanted != (path == "allowed.json") {
			h.t.Errorf("%s holds %q", path, h.read(path))
		}
	}

	// A spill file lies in glovebox's state folder, and is meant to be read.
	text := h.call("python", object{"code": "print('spilled\\n' * 20000)"})
	h.expect("read", object{"file_path": between(text, "full output: ", "]"), "limit": 1}, "spilled")
}

func escalatedBash(command, mode, justification string) object {
	return bashWith(command, object{"sandbox_permissions": mode, "justification": justification})
}

func TestShellEscalation(t *testing.T) {
	t.Parallel()
	h := installed(t, withShell(on(t, "docker")))
	readsHome := h.withSecrets("")
	h.start("DSH_PERMISSION_MODE=read-only")

	const write = "test -e /.dockerenv && printf written > a"
	h.expect("bash", bash(write), deniedReadOnly, dshHint)
	h.expect("bash", escalatedBash(write, "workspace-write", "say no"), "rejected")
	h.has("a", "(absent)")
	h.call("bash", escalatedBash(write, "workspace-write", "say yes"))
	h.has("a", "written")

	h.lacks(h.call("bash", bash(readsHome)), "the private key")
	h.expect("bash", escalatedBash(readsHome, "danger-full-access", "say yes"), "the private key")
	h.finish()
}

func TestShellFailsClosed(t *testing.T) {
	t.Parallel()
	binary := testenv.SharedDir(t) + "/glovebox"
	testenv.Backend(t, "native")
	h := installed(t, withShell(object{"command": binary, "args": []string{"--hide", "absent"}}))
	readsHome := h.withSecrets("max_mode = 'workspace-write'")
	h.start("DOCKER_HOST=unix://" + h.home + "/no-engine")

	h.expect("bash", bash("touch ran"), "Error: cannot start glovebox")
	h.expect("read", object{"file_path": "app.secret"}, "Error: cannot start glovebox")
	h.has("ran", "(absent)")
	must(t, os.Symlink(testenv.Binary(t), binary))
	// The hints for the operator, on the choice of a backend and on --hide, are not for the model.
	h.lacks(h.call("bash", bash("touch ran")), "glovebox:")
	h.has("ran", "")

	h.expect("bash", escalatedBash(readsHome, "danger-full-access", "say yes"), "Error: ", "max_mode")
	h.has(h.home+"/asked", "(absent)")
	h.finish()
}

func TestPersistentShell(t *testing.T) {
	t.Parallel()
	h := installed(t, withShell(on(t, "native")))
	readsHome := h.withSecrets("")
	// These are the rows of DSH's preset "minimal".
	var persistent []object
	for _, name := range []string{"terminal", "terminal-bash", "tool-bash-persistent"} {
		persistent = append(persistent, object{"id": name, "name": "@deepseek-ai/dsh-" + name})
	}
	h.rows = append(h.rows, object{"id": "tool-bash", "disabled": true}, object{"insert": persistent})
	h.start()

	run := func(command string) string { return h.call("bash", object{"command": command}) }
	run("cd sub; answer=42")
	contains(t, run(`test -t 0 && echo "$answer in $PWD"`), fmt.Sprintf("42 in %s/sub", h.workspace))
	// DSH gives up on a silent command if it thinks that the terminal is being read.
	contains(t, run("sleep 1; echo $((answer + 1))"), "43")
	text := run(readsHome + "; cat ../app.secret notes.txt")
	contains(t, text, "of thanks")
	h.lacks(text, "the private key", "hunter2")

	h.write(h.workspace+"/hold.py", testenv.Holder("left"))
	run("rm notes.txt; cd ..; python3 hold.py >/dev/null &")
	h.awaitHeld("left", true)
	h.finish()
	h.awaitHeld("left", false)

	// The whole shell is one run, which a person can take back once its glovebox has gone.
	h.has("sub/notes.txt", "(absent)")
	testenv.Await(t, "the shell is undone", func() bool {
		undo := exec.Command(testenv.Binary(t), "undo")
		undo.Dir, undo.Env = h.workspace, h.env
		return undo.Run() == nil
	})
	h.has("sub/notes.txt", "token of thanks\n")
}
