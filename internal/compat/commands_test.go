package compat

import (
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

var (
	building sync.Mutex
	binary   string
)

// A user runs the current build in a folder of their own.
type user struct {
	binary, dir string
	env         []string
}

func newUser(t *testing.T) user {
	building.Lock()
	defer building.Unlock()
	if binary == "" {
		binary = testenv.Binary(t)
	}
	return user{binary: binary, dir: testenv.SharedDir(t), env: testenv.Env(t)}
}

func (u user) command(arguments ...string) *exec.Cmd {
	cmd := exec.Command(u.binary, arguments...)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// run returns what a command that must succeed prints.
func (u user) run(t *testing.T, arguments ...string) string {
	t.Helper()
	out, err := u.command(arguments...).CombinedOutput()
	if err != nil {
		t.Fatalf("%q: %v: %s", arguments, err, out)
	}
	return string(out)
}

func TestCommandsAndFlags(t *testing.T) {
	t.Parallel()
	current := facts{}
	describeCommand(t, newUser(t), current, nil, nil)
	eachRelease(t, func(t *testing.T, release string) { check(t, release, "commands.txt", current) })
}

// describeCommand adds a command, its flags and the commands below it. It asks the shell completion for them, since
// the help's layout is free to change. What the inherited flags take is already known.
func describeCommand(t *testing.T, u user, found facts, words, inherited []string) {
	complete := func(prefix string) (names []string) {
		out, err := u.command(slices.Concat([]string{"__complete"}, words, []string{prefix})...).Output()
		must(t, err)
		for line := range strings.Lines(string(out)) {
			if name, _, described := strings.Cut(line, "\t"); described {
				names = append(names, name)
			}
		}
		return names
	}
	command := strings.Join(append([]string{"glovebox"}, words...), " ")
	flags := complete("-")
	for _, flag := range flags {
		found.add(command, "has %s", flag)
		if strings.HasPrefix(flag, "--") && flag != "--help" && !slices.Contains(inherited, flag) {
			found.add(command+" "+flag, "takes a value such as %s", valueFor(t, u, words, flag))
		}
	}
	for _, name := range complete("") {
		found.add(command, "has %s", name)
		if name != "help" && name != "completion" {
			describeCommand(t, u, found, append(slices.Clip(words), name), flags)
		}
	}
}

// valueFor returns the most general sample that a flag accepts, which stands for its type.
func valueFor(t *testing.T, u user, words []string, flag string) string {
	for _, sample := range []string{"text", "true", "0.5", "2", "30s", "512MiB"} {
		if u.command(append(slices.Clip(words), "--help", flag+"="+sample)...).Run() == nil {
			return sample
		}
	}
	t.Logf("%s %s accepts none of the samples", words, flag)
	return "none of the samples"
}
