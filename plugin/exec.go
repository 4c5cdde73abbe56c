package plugin

import (
	"context"
	"strings"
)

var execTool = tool{
	name: "exec",
	describe: func(s describer) Tool {
		lost := "cd, variables, /tmp and processes"
		if s.unconfined() {
			lost = "cd, variables and processes"
		}
		return s.programTool(
			"Run a shell command (tests, a build, git, grep, a server) "+s.where()+" and return its output.",
			lost+" end with the call, even after &.",
			"Start a server with run_in_background; later calls reach it at localhost:PORT.",
			s.limitsOnce())
	},
	results: runResults,
	handle:  handlerFor((*invocation).exec),
}

// ExecArgs are the arguments of exec. Those from Go need not be UTF-8.
type ExecArgs struct {
	Command string   `json:"command" help:"A command line for bash -c."`
	Argv    []string `json:"argv" help:"In place of command: a program and its arguments, with no shell."`
	RunArgs
}

// Exec runs a command in the foreground.
func (s *Session) Exec(ctx context.Context, from Caller, args ExecArgs) (*Answer[*Run], error) {
	return do[*Run](ctx, s, from, "exec", &args)
}

func (c *invocation) exec(ctx context.Context, args ExecArgs) (*Result, error) {
	command, argv := args.Command, args.Argv
	switch {
	case command != "" && len(argv) > 0:
		c.faults.Add("give either command or argv, not both")
	case len(argv) > 0 && argv[0] == "":
		c.faults.Add("argv must start with the program to run")
	case len(argv) == 0 && strings.TrimSpace(command) == "" && c.faults.Err() == nil:
		c.faults.Add("command is blank or missing; give a command line, or argv")
	}
	checkWords(c.faults, "command", []string{command})
	checkWords(c.faults, "argv", argv)

	req := c.readRequest(args.RunArgs)
	if err := c.argumentError(); err != nil {
		return nil, err
	}
	req.program.Shell, req.program.Argv = command, argv
	req.isCommand, req.text = true, []byte(command+commandLine(argv))
	return c.run(ctx, req)
}

// plainCharacters are those that mean nothing to a shell.
const plainCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+:,./-"

// commandLine writes argv as a shell would read it, so that a person sees where each argument ends.
func commandLine(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		if words[i] = word; word == "" || strings.Trim(word, plainCharacters) != "" {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
