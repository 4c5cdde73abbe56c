package plugin

import (
	"bytes"
	"context"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

const maxSource = 8 << 20

var errLongSource = refusal.TooLarge.Errorf(
	"the source is over the limit of 8 MiB; keep data in a workspace file and read it from there")

var pythonTool = tool{
	name: "python",
	describe: func(s setting) Tool {
		figures := "matplotlib figures are returned as images."
		if s.scoped {
			figures = "matplotlib figures are saved as PNG files, and their paths returned."
		}
		return s.runner(
			"Run a "+strings.TrimSpace("Python "+s.version)+" program "+s.where()+" and return its output.",
			"Only what it prints is shown, and no variable carries over to the next call.",
			s.pointTo("repl", "To explore data over several calls, use repl."),
			s.pointTo("exec", "For tests, scripts on disk and shell commands, use exec."),
			figures, s.surroundings())
	},
	schemas: func() (input, output schema.Schema) {
		return runSchemas(schema.Properties{
			"code":    schema.String("The program's source, run verbatim."),
			"args":    schema.List("sys.argv[1:].", schema.String("")),
			"save_to": schema.String("Also save the source to this file, relative to workdir, before it runs."),
		}, "code")
	},
	handle: func(c *invocation, ctx context.Context) (*Result, error) {
		req, err := pythonRequest(c.Call)
		if err != nil {
			return nil, err
		}
		return c.run(ctx, req)
	},
}

func pythonRequest(call Call) (request, error) {
	// JSON takes at most six bytes to write one, so this is not worth decoding.
	if len(call.Arguments) > 7*maxSource {
		return request{}, errLongSource
	}
	args := arguments.Parse(call.Arguments)
	source := []byte(args.String("code"))
	readable := args.Err() == nil
	programArgs := args.Strings("args", maxWords)
	req := readRequest(call, args)
	if console := call.Console; console != nil {
		source, req.file, req.program.Module = console.Source, console.File, console.Module
		if console.Args != nil {
			programArgs = console.Args
		}
	}
	if len(source) > maxSource {
		return request{}, errLongSource
	}
	blank := len(bytes.TrimSpace(bytes.TrimPrefix(source, []byte("\ufeff")))) == 0
	if blank && readable && req.program.Module == "" {
		args.Add("code is blank or missing; give the program's source")
	}
	req.program.Source, req.program.Args, req.text = source, programArgs, source
	req.program.Advise = call.Console == nil
	if req.program.Module != "" {
		req.text = []byte("-m " + req.program.Module)
	}
	checkWords(args, "args", append([]string{req.program.Module}, programArgs...))

	req.saveTo = args.String("save_to")
	if err := workspace.CheckSize("save_to", req.saveTo); err != nil {
		return request{}, err
	}
	if req.saveTo != "" && (strings.TrimSpace(req.saveTo) == "" || strings.HasSuffix(req.saveTo, "/")) {
		args.Add("save_to must name a file")
	}
	if req.saveTo != "" && req.program.Module != "" {
		args.Add("save_to cannot be used with a module, which has no source to save")
	}
	return req, checked(args)
}
