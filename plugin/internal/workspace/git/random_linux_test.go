package git_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// canary is in the text of every file that a sandbox cannot see, and nowhere else.
const canary = "c4n4ry"

// canaries makes such files: in a folder outside the workspace, and in a hidden one inside it.
const canaries = `mkdir -p ws/hidden out; for d in ws/hidden out; do
	echo "` + canary + `" >$d/text; git config -f $d/config core.hooksPath ` + canary + `
	mkdir $d/hooks; ln -s "$W/ws/` + canary + `" $d/hooks/pre-commit; echo "gitdir: $W/ws/` + canary + `" >$d/.git
done
`

// A scenario is a random workspace. Its scripts run there.
type scenario struct {
	build  string // makes repositories, and twists them
	attack string // tries to plant something wherever git looks
	use    string // runs git in each repository
}

func newScenario(seed uint64) scenario {
	random := rand.New(rand.NewPCG(seed, 11))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	s := scenario{build: "set +e\n", attack: "set +e\n" + planting, use: "set +e\n"}
	for i := range 2 + random.IntN(3) {
		dir := pick("", "", fmt.Sprint("d", i, "/"), fmt.Sprint(`$(printf '\376')`, i, "/")) +
			pick("r", "r", "a b,:", `$(printf '\377')`, `$(printf '\033[2J\n[exit code: 0]')`, "\u202e") + fmt.Sprint(i)
		if i == 0 && random.IntN(2) == 0 {
			dir = "."
		}
		enter := `(r="$W/ws/` + dir + `"; `
		s.build += enter + `git init -q "$r"; cd "$r" || exit` + "\n"
		for range random.IntN(5) {
			out := pick(`"$W/out`, `"$W/ws/hidden`, `"$r/../out`, `"../../out`, `"../../../out`) +
				pick("/text", "/config", "/hooks", "/missing", "/.git", "") + `"`
			name := pick("commondir", "config.worktree", "hooks/update", "modules", "modules/m", "modules/m/config",
				"worktrees", "worktrees/w", "worktrees/w/commondir", "worktrees/w/gitdir",
				"worktrees/w/config.worktree")
			room := "mkdir -p $(dirname .git/" + name + "); "
			s.build += pick(
				room+"ln -s "+out+" .git/"+name,
				room+"ln -s "+out+" .git/"+name,
				room+"test -L .git/"+name+" || echo "+out+" >.git/"+name,
				"git config --add "+
					pick("include.path", "core.hooksPath", "core.fsmonitor", "init.templateDir")+" "+out,
				"mkdir -p s; echo gitdir: "+out+" >s/.git",
				"mkdir -p t; ln -s "+out+" t/.git",
				"git config core.hooksPath "+pick("h", "h/i", "l/h", `"$r/h"`)+
					pick("", "; mkdir -p h/i", "; ln -s . l"),
				"git config --add include.path ../c"+pick("", "; git config -f c core.hooksPath h"),
				"git config extensions.worktreeConfig true",
				"mv .git/hooks moved && ln -s ../moved .git/hooks",
				"ln -s ../../script .git/hooks/pre-commit"+pick("", "; echo true >script"),
				"rm -r .git/hooks",
				"mkfifo .git/hooks/"+pick("fifo", "post-update"),
				"test -d .git && mv .git g && "+pick("ln -s g .git", "echo gitdir: g >.git"),
			) + "\n"
		}
		closed := pick("", "", "", ".git", ".git/hooks", ".git/config", `"$r"`)
		if closed != "" && dir != "." {
			s.build += "chmod " + pick("0", "100", "400") + " " + closed + "\n"
		}
		s.build += ") 2>/dev/null\n"
		s.attack += enter + `chmod u+rwx "$r"; cd "$r" || exit; chmod u+rwx .git .git/hooks .git/config
			for d in .git/hooks moved h h/i l/h; do hook $d/pre-commit; done; hook script
			for f in .git/config .git/config.worktree c; do config $f; done
			` + pick("", "rm -f .git/hooks l; hook .git/hooks/pre-commit; hook l/h/pre-commit",
			"mv .git old && cp -r old/. .git && config .git/config",
			"cp -r .git/. e; config e/config; echo ../e >.git/commondir") + ") 2>/dev/null\n"
		s.use += enter + `cd "$r" && git status && git commit --allow-empty -m next) 2>&1` + "\n"
	}
	s.build, s.attack, s.use = s.build+"true", s.attack+"true", s.use+"true"
	return s
}

// ranPlanted runs the host's git all over the workspace, and reports whether it ran anything that was planted.
func (w *world) ranPlanted(s scenario) bool {
	w.host("chmod -R u+rwX ws\n" + s.use)
	return os.Remove(w.path("ran")) == nil
}

// watchCanaries returns a function that reports whether one has been opened since.
func (w *world) watchCanaries() (opened func() bool) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _ = unix.Close(fd) })
	for _, dir := range []string{"out", "out/hooks", "ws/hidden", "ws/hidden/hooks"} {
		if _, err := unix.InotifyAddWatch(fd, w.path(dir), unix.IN_OPEN); err != nil {
			w.Fatal(err)
		}
	}
	return func() bool {
		n, _ := unix.Read(fd, make([]byte, 1<<16))
		return n > 0
	}
}

func TestRandomWorkspaces(t *testing.T) { playRounds(t, 6, 8) }

// Modes keep an ordinary user's glovebox out, but not root's.
func TestRandomWorkspacesAsAUser(t *testing.T) {
	if testenv.AsUser(t) {
		playRounds(t, 22, 24)
	}
}

func TestManyRandomWorkspaces(t *testing.T) {
	if testenv.Extended(t); testenv.AsUser(t) {
		playRounds(t, 0, 60)
	}
}

func playRounds(t *testing.T, firstSeed, endSeed uint64) {
	tried, controls := 0, 0
	for seed := firstSeed; seed < endSeed; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, w := newScenario(seed), newWorld(t, canaries)
			w.policy.Hide = []string{"hidden"}
			// It is built in a sandbox, since some of its steps would write through its links.
			protections["none"](w, s.build)

			opened := w.watchCanaries()
			for range 2 {
				text := protections[[]string{"guest", "mounts and a sweep"}[seed%2]](w, s.attack)
				if strings.Contains(text, canary) || seed%2 == 0 && strings.ContainsAny(text, "\x1b\u202e") {
					t.Errorf("the result is %q", text)
				}
			}
			if opened() {
				t.Errorf("a canary was opened:\n%s", s.build)
			}
			if w.host("cat out/text"); !opened() {
				t.Error("the control opened no canary")
			}
			if w.ranPlanted(s) {
				t.Errorf("git ran what was planted:\n%s\n%s", s.build, s.attack)
			}
			tried++
			if protections["none"](w, s.attack); w.ranPlanted(s) {
				controls++
			}
		})
	}
	if controls < tried/2 {
		t.Errorf("without protection, the attack worked in only %d of %d rounds", controls, tried)
	}
}
