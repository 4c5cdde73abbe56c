package plugin

import (
	"context"
	"regexp"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
)

var execTool = tool{
	name: "exec",
	describe: func(s setting) Tool {
		lost := "cd, variables, /tmp and processes"
		if s.unconfined() {
			lost = "cd, variables and processes"
		}
		return s.runner(
			"Run a shell command (tests, a build, git, grep, a server) "+s.where()+" and return its output.",
			lost+" end with the call, even after &.",
			"Start a server with run_in_background; later calls reach it at localhost:PORT.",
			s.sharedSurroundings())
	},
	schemas: func() (input, output schema.Schema) {
		return runSchemas(schema.Properties{
			"command": schema.String("A command line for bash -c."),
			"argv": schema.List("In place of command: a program and its arguments, with no shell.",
				schema.String("")),
		})
	},
	handle: func(c *invocation, ctx context.Context) (*Result, error) {
		req, err := execRequest(c.Call)
		if err != nil {
			return nil, err
		}
		return c.run(ctx, req)
	},
}

func execRequest(call Call) (request, error) {
	args := arguments.Parse(call.Arguments)
	command, argv := args.String("command"), args.Strings("argv", maxWords)
	if call.Console != nil && call.Console.Args != nil {
		argv = call.Console.Args
	}
	switch {
	case command != "" && len(argv) > 0:
		args.Add("give either command or argv, not both")
	case len(argv) > 0 && argv[0] == "":
		args.Add("argv must start with the program to run")
	case len(argv) == 0 && strings.TrimSpace(command) == "" && args.Err() == nil:
		args.Add("command is blank or missing; give a command line, or argv")
	}
	checkWords(args, "command", []string{command})
	checkWords(args, "argv", argv)

	req := readRequest(call, args)
	req.program.Shell, req.program.Argv = command, argv
	req.program.Advise = call.Console == nil
	req.isCommand, req.text = true, []byte(command+commandLine(argv))
	return req, checked(args)
}

var plainWord = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// commandLine writes argv as a shell would read it, so that a person sees where each argument ends.
func commandLine(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		if words[i] = word; !plainWord.MatchString(word) {
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}
