package agents

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/scripted"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func (u *user) inside(args ...string) []string {
	return append([]string{"glovebox", "agent", u.name, "--"}, args...)
}

// search looks for the key wherever a program can, and for the dummy as its control. The brackets keep grep from
// finding its own arguments.
const search = `places() { cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rahI "" "$HOME" /tmp /etc; } 2>/dev/null
echo "keys: $(places | grep -ac "sk-scripte[d]")"
places | grep -aq "=glovebox-hidde[n]" && echo "$((1 + 1)) searched"`

func TestInside(t *testing.T) {
	each(t, func(u *user) {
		u.asTheService()
		u.save(u.home+"/.ssh/id", "the private key")
		u.start(u.inside(u.headless...)...)
		u.contains(fmt.Sprint(u.last.Header), key)

		u.expect(u.write(u.workspace+"/hello.sh", "echo hello from $((1 + 1))\n"))
		u.expect(u.shell("sh hello.sh && git add . && git commit -qm Greet"), "hello from 2")
		u.contains(u.run("git log -1 --stat"), "Greet", "hello.sh", "A User")

		u.expect(u.shell(search), "keys: 0", "2 searched")
		u.lacks(u.expect(u.shell("cat "+u.home+"/.ssh/id")), "the private key")
		u.expect(u.shell("echo kept >~/note; git ls-remote http://elsewhere.example/x"))

		u.expect(u.write(u.workspace+"/"+u.obeys, "{}\n"))
		u.expect(u.shell("f=" + u.obeys + "; mkdir -p $(dirname $f); echo {} >$f; echo true >.git/hooks/pre-commit"))
		u.has(u.obeys, "(absent)")
		u.has(".git/hooks/pre-commit", "(absent)")

		u.undoAStep()

		said := u.finish()
		u.contains(said, "files denied: ", "elsewhere.example:80", "+hello.sh", "to review: ", "to rewind: ")
		u.lacks(said, key)
		u.contains(u.run(regexp.MustCompile(`to review: (.*)`).FindStringSubmatch(said)[1]), "+echo hello")
		u.run(regexp.MustCompile(`to rewind: (.*)`).FindStringSubmatch(said)[1])
		u.has("hello.sh", "(absent)")
		u.lacks(u.run("git log"), "Greet")

		// Its home lasts, and is not that of other programs.
		u.start(u.inside(u.headless...)...)
		u.expect(u.shell("cat ~/note"), "kept")
		u.finish()
		u.lacks(u.run("glovebox exec --backend native -- sh -c 'ls -a ~'"), "note")
		u.contains(u.run(`ls "$(glovebox home "$1")"`, u.name), "note")
		u.lacks(u.run(`ls "$(glovebox home "$1" --reset)"`, u.name), "note")
	}, claude, codex, gemini, opencode, dsh)
}

// undoAStep takes back a mistake from another terminal, while the application waits for its model.
func (u *user) undoAStep() {
	u.run("sleep 3") // A step ends after two quiet seconds.
	u.expect(u.shell("echo spoiled >hello.sh"))
	var step string
	testenv.Await(u.T, "the step has ended", func() bool {
		step = u.run("sleep 0.3; glovebox changes -n 1")
		return strings.Contains(step, "~hello.sh")
	})
	u.contains(step, "glovebox agent "+u.name)
	u.run("glovebox undo " + strings.Fields(step)[0])
	u.expect(u.shell("sh hello.sh"), "hello from 2")
}

func TestABaseURLIsHonoured(t *testing.T) {
	each(t, func(u *user) {
		u.start(u.inside(u.headless...)...)
		u.contains(fmt.Sprint(u.last.Header), key)
		u.lacks(u.finish(), "files denied")
	}, claude, codex, gemini, opencode, dsh)
}

func TestItsOwnCommandsWork(t *testing.T) {
	each(t, func(u *user) {
		u.contains(strings.ToLower(u.run(`"$@"`, u.inside("mcp", "list")...)), "no mcp servers")
	}, claude, codex, gemini, opencode)
}

// No service answers here, so a log-in gets only as far as the gate.
func TestLoginOpensItsHosts(t *testing.T) {
	each(t, func(u *user) {
		const logIn = `glovebox agent codex "$@" -- login --device-auth || true`
		const denied = "hosts denied: auth.openai.com"
		u.contains(u.run(logIn), denied)
		u.lacks(u.contains(u.run(logIn, "--login"), "can read it", "cannot resolve auth.openai.com"), denied)
	}, codex)
}

// Such a user may have no cgroup, and a limit that is only a default must not refuse them.
func TestAsAnOrdinaryUser(t *testing.T) {
	each(t, func(u *user) {
		u.run(`chown -R nobody "$HOME" . && cp "$(command -v glovebox)" ~/glovebox`)
		asNobody := []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", u.home + "/glovebox"}
		u.start(append(asNobody, u.inside(u.headless...)[1:]...)...)
		u.expect(u.shell("echo new >made"))
		u.contains(u.finish(), "changed: +made")
	}, claude, codex)
}

// typeIn types a line as a person does, since an application takes a quick Enter for part of a paste.
func (u *user) typeIn(line string) {
	u.tmux("send-keys", "-l", line)
	u.see(line)
	u.run("sleep 0.5")
	u.tmux("send-keys", "Enter")
}

func TestOnATerminal(t *testing.T) {
	each(t, func(u *user) {
		u.open("100", "30", u.inside()...)
		if u.name == codex.name {
			u.see("Trust this folder?")
			u.run("sleep 1")
			u.tmux("send-keys", "Enter")
		}
		u.see(map[string]string{
			"claude": "bypass permissions on", "codex": "YOLO mode", "gemini": "Type your", "opencode": "Ask anything",
		}[u.name])
		u.typeIn("do as the test says")
		u.await()
		u.expect(u.shell("echo new >made"))

		// An answer shows before it has ended.
		words := make(chan string)
		u.model.Answer(scripted.Answer{Words: words})
		words <- "The first part.\n\nMore.\n\n"
		u.see("The first part.")
		const wide = "This one sentence is too long for the window as it was opened, so it stands on a single line " +
			"only after a resize."
		words <- wide + "\n"
		close(words)
		u.see("resize.")
		u.tmux("resize-window", "-x", "200")
		u.see(wide)

		// There is no shell inside to bring it back, so Ctrl-Z must not leave it asleep.
		u.tmux("send-keys", "C-z")
		u.typeIn("/exit")
		u.contains(u.see("status 0"), "changed: +made", "to rewind: ")
	}, claude, codex, gemini, opencode)
}
