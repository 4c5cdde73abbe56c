package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/agent"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

func agentCommand(flags *config.Flags) *cobra.Command {
	var login, show bool
	cmd := &cobra.Command{
		Use:   "agent " + strings.Join(agent.Names, "|") + " [flags] [-- ARG...]",
		Short: "Run a whole coding agent in a sandbox",
		Long: `Run an agent application in a sandbox, with its own sandbox and prompts off. It
can change the workspace and reach its model's API, but never sees the API key.
It has a lasting home of its own for this workspace.

` + exitStatusHelp,
		Example: `  glovebox agent claude
  glovebox agent codex --allow-net @npm -- exec "make the tests pass"
  glovebox agent gemini --login`,
		ValidArgs: agent.Names,
		RunE: withSettings(flags, func(cmd *cobra.Command, s *config.Settings, args []string) error {
			if len(args) == 0 {
				return errors.New("name an agent: " + strings.Join(agent.Names, ", "))
			}
			preset, err := agent.Load(args[0])
			if err != nil {
				return err
			}
			if show {
				_, err := fmt.Print(preset.Text)
				return err
			}
			if err := s.CheckWorkspace(); err != nil {
				return err
			}
			// Even in CI, an agent may be started again to resume its conversation.
			s.KeepHome = s.KeepHome || os.Getenv("CI") != "" && !cmd.Flags().Changed("keep-home")
			console := &plugin.Console{NoTimeout: !cmd.Flags().Changed("timeout") || s.Timeout.None()}
			return runAgent(s, preset, console, args[1:], login)
		}),
	}
	cmd.Flags().BoolVar(&login, "login", false, "use an account in place of a key; programs can read its log-in")
	cmd.Flags().BoolVar(&show, "show", false, "print what the application is given, and exit")
	return cmd
}

func runAgent(s *config.Settings, preset *agent.Preset, console *plugin.Console, args []string, login bool) error {
	if mode, _ := policy.ParseMode(s.Mode); mode == policy.DangerFullAccess || !s.ProgramNet {
		return errors.New("an agent needs a sandbox that can reach its model; " +
			"pass --mode workspace-write and --program-net")
	}
	placeAgent(s, preset)
	argv, err := preset.Apply(s, args, login)
	if err != nil {
		return err
	}
	if login {
		note(fmt.Sprintf("to log in, %s. The log-in is kept in %s's home for this workspace, "+
			"where every program that it runs can read it; pass --login each time", preset.Login.How, preset.Title))
	}
	if term.IsTerminal(int(os.Stdin.Fd())) {
		console.Stdin = withoutSuspend{ourStdin(), regexp.MustCompile(suspendKey)}
	}
	run := consoleRun{forAgent: true}
	console.Label = "glovebox agent " + preset.Name
	err = run.passThrough(s, run.caller(console), argv)
	if notFound := exitStatus(127); errors.Is(err, notFound) && s.Backend != "native" {
		note("the image may lack " + preset.Name + "; build one with npm install -g " + preset.Package +
			", and name it with --image")
	}
	return err
}

// placeAgent chooses an agent's home and its backend. The user's own installation is on the host, so a container is
// used only if they asked for one.
func placeAgent(s *config.Settings, preset *agent.Preset) {
	s.Agent, s.Listen = preset.Name, ""
	if mayUseHost(s) && runtime.GOOS == "linux" {
		s.Backend = "native"
	}
}

// suspendKey matches Ctrl-Z: plain, and in the keyboard protocols of kitty and xterm.
const suspendKey = `\x1a|\x1b\[(122[\d:]*;(5|69|133|197)(:\d)?u|27;5;122~)`

// withoutSuspend drops that key. An application would wait for a shell to bring it back, and has none in its sandbox.
type withoutSuspend struct {
	io.Reader
	key *regexp.Regexp
}

func (w withoutSuspend) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	return copy(p, w.key.ReplaceAll(p[:n], nil)), err
}

// summarizeAgent tells a person in a few lines what was denied, what changed, and how to review and rewind that.
func summarizeAgent(run *plugin.Run) {
	for _, text := range run.Notes {
		note(text)
	}
	denied := map[string][]string{}
	for _, denial := range run.Denials {
		denied[denial.Kind] = append(denied[denial.Kind], denial.Target)
	}
	if files := denied["file"]; len(files) > 0 {
		note("files denied: " + firstFew(files) + "; --read or --write opens one")
	}
	if hosts := denied["network"]; len(hosts) > 0 {
		note("hosts denied: " + firstFew(hosts) + "; --allow-net opens one")
	}
	if run.Limit != "" || run.TimedOut {
		note("it reached its limit on " + cmp.Or(run.Limit, "time"))
	}
	if changed := strings.Trim(run.ChangesMarker, "[]"); changed != "" {
		changed, _, canUndo := strings.Cut(changed, "; undo with run_id ")
		if note(changed); canUndo {
			note("to review: glovebox changes --since " + run.RunID + " --diff")
			note("to rewind: glovebox undo --to " + run.RunID)
		}
	} else if run.Changes != nil {
		note("nothing changed")
	}
}

// firstFew lists the first few items on one line, and counts the rest.
func firstFew(items []string) string {
	var shown []string
	for _, item := range items[:min(len(items), 6)] {
		shown = append(shown, inert.Line(item))
	}
	if rest := len(items) - len(shown); rest > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", rest))
	}
	return strings.Join(shown, ", ")
}
