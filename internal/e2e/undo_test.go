package e2e

import (
	"bufio"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// wrecker changes each of 40 folders in every way, and counts them off.
const wrecker = `
import os, time
for i in range(40):
    os.makedirs(f"made/{i}")
    for n in range(20):
        open(f"made/{i}/{n}", "w").write("new")
        open(f"{i}.{n}", "w").write("new")
    open(f"{i}/changed", "w").write("new")
    os.remove(f"{i}/removed")
    os.chmod(f"{i}/changed", 0o600)
    os.rename(f"{i}", f"moved{i}")
    print(i)
time.sleep(600)
`

func TestUndoAfterKills(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			u, random := newUser(t, "native"), rand.New(rand.NewPCG(seed, 0))
			for i := range 40 {
				u.write(fmt.Sprint(i, "/changed"), strings.Repeat("old", 10000))
				u.write(fmt.Sprint(i, "/removed"), "old")
			}
			before := testenv.ReadTree(t, u.workspace)

			run := u.command("python", "-c", wrecker)
			output, err := run.StdoutPipe()
			u.must(err)
			u.must(run.Start())
			reached, lines := 10+random.IntN(25), bufio.NewScanner(output)
			for lines.Scan() && lines.Text() != fmt.Sprint(reached) {
			}
			kill(run)
			var listed struct {
				Runs []struct{ RunID string }
			}
			text, err := u.command("changes", "--json").Output()
			if err != nil || json.Unmarshal(text, &listed) != nil || len(listed.Runs) != 1 {
				t.Fatalf("the runs are %.300s (%v)", text, err)
			}

			wrecked := testenv.ReadTree(t, u.workspace)
			undo := u.command("undo")
			u.must(undo.Start())
			// An undo first takes out, and then puts in.
			cue, appears := fmt.Sprint("moved", random.IntN(reached)), seed%2 == 0
			if appears {
				cue = fmt.Sprint(random.IntN(10), "/removed")
			}
			testenv.Await(t, "the undo to reach "+cue, func() bool {
				_, err := os.Stat(u.path(cue))
				return (err == nil) == appears
			})
			kill(undo)
			if out, err := u.command("undo", listed.Runs[0].RunID).CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			before.ExpectRestored(t, u.workspace)
			u.glovebox("undo", u.lastRun())
			wrecked.ExpectRestored(t, u.workspace)
		})
	}
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func TestUndoInARepository(t *testing.T) {
	u := newUser(t, "native")
	glovebox := u.glovebox
	u.write("src/a.txt", "one\n")
	u.host("git", "init", "-q")
	u.host("git", "add", ".")
	u.host("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "first")
	u.write("src/a.txt", "two\n")
	u.write("untracked", "mine\n")
	status := u.host("git", "status")

	if out := glovebox("exec", "--", "sed", "-i", "s/two/2/", "src/a.txt"); out != "" {
		t.Errorf("with no terminal, the command printed %q", out)
	}
	if diff := glovebox("changes", "--diff"); !strings.HasSuffix(diff, "+++ b/src/a.txt\n@@ -1 +1 @@\n-two\n+2\n") {
		t.Errorf("the diff is\n%s", diff)
	}
	glovebox("undo")
	for command, touches := range map[string]bool{"git branch side": true, "git add untracked": false} {
		glovebox("exec", "--", "sh", "-c", command)
		run, _, _ := strings.Cut(glovebox("changes"), " ")
		if listed := glovebox("changes", run); strings.Contains(listed, "touched git's history") != touches {
			t.Errorf("after %s:\n%s", command, listed)
		}
		if said := glovebox("changes", "--diff"); !strings.Contains(said, "so it has no diff") {
			t.Errorf("after %s, --diff printed %q", command, said)
		}
		glovebox("undo")
	}
	config := u.read(".git/config")
	for _, command := range []string{
		"git reset -q --hard", "mv src lib", "git init -q new", "rm -rf * .git; true", "git config user.name b",
		"git clone -q . copy; git worktree add -q tree; mv copy moved", "git stash -uq; git gc -q", "echo KEY=1 > .env",
	} {
		glovebox("exec", "--", "sh", "-c", command)
		// An editor does this all the time, and it rewrites the index.
		refresh := exec.Command("git", "--git-dir=.git", "status")
		refresh.Dir, refresh.Env = u.workspace, u.env
		_ = refresh.Run()
		glovebox("undo")
		u.host("git", "fsck", "--strict")
		got := u.host("git", "status")
		if got != status || u.read("src/a.txt") != "two\n" || u.read(".git/config") != config {
			t.Errorf("after undoing %s:\n%s", command, got)
		}
	}
}

func TestUndoKeepsTheObjectsThatLaterWorkNames(t *testing.T) {
	u := newUser(t, "native")
	u.repository()
	u.host("git", "commit", "--allow-empty", "-qm", "again")
	c, before := u.serve(), testenv.ReadTree(t, u.workspace)
	const large = ".git/lfs/objects/ab/large"
	commit := args{"command": "echo new > README.md; git commit -qam again; install -D README.md " + large}
	c.call("exec", commit).succeeds()
	c.call("undo", args{}).lacks("stay")
	before.ExpectRestored(t, u.workspace)

	c.call("exec", commit).succeeds()
	u.host("git", "tag", "later")
	r := c.call("undo", args{})
	r.expect(!r.refused, "an undo with", []string{"git objects stay"})
	u.host("git", "fsck", "--strict")
	got := u.host("git", "show", "later:README.md", "HEAD:README.md") + u.read(large)
	if got != "new\nold\nnew\n" {
		t.Errorf("the tag, the branch and Git LFS have %q", got)
	}

	c.call("exec", args{"command": "git clone -q . copy"}).succeeds()
	u.host("git", "-C", "copy", "tag", "mine")
	c.call("undo", args{}).isRefused("tags/mine")
}

// glovebox runs a command that must succeed, and returns what it printed.
func (u *user) glovebox(verb string, words ...string) string {
	u.Helper()
	out, err := u.command(verb, words...).CombinedOutput()
	if err != nil {
		u.Fatalf("%s %q: %v\n%s", verb, words, err, out)
	}
	return string(out)
}

func (u *user) lastRun() string {
	id, _, _ := strings.Cut(u.glovebox("changes", "-n", "1"), " ")
	return id
}

func TestStagingIsNotUndonePastACommit(t *testing.T) {
	u := newUser(t, "native")
	u.repository()
	u.write("README.md", "new\n")
	u.glovebox("exec", "--", "git", "add", "-A")
	u.host("git", "commit", "-qm", "mine")
	if out, err := u.command("undo").CombinedOutput(); err == nil || !strings.Contains(string(out), "HEAD") {
		t.Errorf("the undo gave %v: %s", err, out)
	}
	if status := u.host("git", "status", "--short"); status != "" {
		t.Errorf("the status is %q", status)
	}
}

func TestTheBuildAfterAnUndoIsRight(t *testing.T) {
	testenv.Tool(t, "make")
	u := newUser(t, "native")
	u.write("Makefile", "out: source\n\tcp source out\n")
	u.write("source", "good")
	expect := func(want string) {
		t.Helper()
		if u.glovebox("exec", "--", "make"); u.read("out") != want {
			t.Errorf("make left %q, want %q", u.read("out"), want)
		}
		// Files get their times from a coarse clock, and make misses an edit in the same tick as the build.
		built, err := os.Stat(u.path("out"))
		u.must(err)
		testenv.Await(t, "the clock has ticked", func() bool {
			probe, err := os.Stat(t.TempDir())
			return err == nil && probe.ModTime().After(built.ModTime())
		})
	}
	expect("good")
	u.glovebox("exec", "--", "sh", "-c", "printf bad > source")
	edit := u.lastRun()
	expect("bad")
	u.glovebox("undo", edit)
	expect("good")

	u.write("source", "better")
	expect("better")
	u.glovebox("undo")
	expect("better")
}

func TestRewindingARunThatGoesOn(t *testing.T) {
	u := newUser(t, "native")
	u.write("sub/a", "0\n")
	shell := u.command("exec", "--", "sh")
	input, err := shell.StdinPipe()
	u.must(err)
	u.must(shell.Start())
	defer kill(shell)
	var steps []string
	for i := 1; i <= 2; i++ {
		fmt.Fprintf(input, "echo %d > sub/a\n", i)
		testenv.Await(t, "a step", func() bool { return strings.Count(u.glovebox("changes"), "still running") == i })
		steps = append(steps, u.lastRun())
	}
	inSubfolder := func(verb string, words ...string) string {
		t.Helper()
		cmd := u.command(verb, words...)
		cmd.Dir = u.path("sub")
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	if diff := inSubfolder("changes", "--since", steps[0][:7], "--diff"); !strings.HasSuffix(diff, "-0\n+2\n") {
		t.Errorf("the diff is\n%s", diff)
	}
	if said := inSubfolder("undo"); !strings.Contains(said, "has not ended") || !strings.Contains(said, steps[1]) {
		t.Errorf("with no id, the undo said %s", said)
	}
	if said := inSubfolder("undo", steps[1], "--path", "a"); u.read("sub/a") != "1\n" {
		t.Errorf("undoing a step: %s", said)
	}
	if said := inSubfolder("undo", "--to", steps[0]); u.read("sub/a") != "0\n" {
		t.Errorf("going back to the first step: %s", said)
	}

	fmt.Fprintln(input, "echo 3 >> sub/a; exit")
	u.must(shell.Wait())
	if u.glovebox("undo"); u.read("sub/a") != "0\n" {
		t.Errorf("after the run and its undo, the file holds %q", u.read("sub/a"))
	}
}
