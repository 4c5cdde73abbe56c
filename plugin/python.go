package plugin

import (
	"bytes"
	"context"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

const maxSource = 8 << 20

var pythonTool = tool{
	name: "python",
	describe: func(s describer) Tool {
		figures := "matplotlib figures are returned as images."
		if s.scoped {
			figures = "matplotlib figures are saved as PNG files, and their paths returned."
		}
		return s.programTool(
			"Run a "+strings.TrimSpace("Python "+s.version)+" program "+s.where()+" and return its output.",
			"Only what it prints is shown, and no variable carries over to the next call.",
			s.referTo("repl", "To explore data over several calls, use repl."),
			s.referTo("exec", "For tests, scripts on disk and shell commands, use exec."),
			figures, s.limits())
	},
	results: runResults,
	handle:  handlerFor((*invocation).python),
}

// PythonArgs are the arguments of python. From Go, Code may be in any encoding that Python reads.
type PythonArgs struct {
	Code   string   `json:"code" required:"true" help:"The program's source, run verbatim."`
	Args   []string `json:"args" help:"sys.argv[1:]."`
	SaveTo string   `json:"save_to" help:"Also save the source to this file, relative to workdir, before it runs."`
	RunArgs

	// File is the path that Code was read from. If the sandbox can see that file, the program runs as that file.
	File string `json:"-"`
	// Module takes the place of Code, as with python -m.
	Module string `json:"-"`
}

// Python runs a Python program in the foreground.
func (s *Session) Python(ctx context.Context, from Caller, args PythonArgs) (*Answer[*Run], error) {
	return do[*Run](ctx, s, from, "python", &args)
}

func (c *invocation) python(ctx context.Context, args PythonArgs) (*Result, error) {
	source := c.readSource(args.Code)
	blank := len(bytes.TrimSpace(usertext.Decode(source))) == 0
	if blank && args.Module == "" && !c.faults.Explains("code") {
		c.faults.Add("code is blank or missing; give the program's source")
	}
	checkWords(c.faults, "args", append([]string{args.Module}, args.Args...))
	if err := workspace.CheckSize("save_to", args.SaveTo); err != nil {
		return nil, err
	}
	if args.SaveTo != "" && (strings.TrimSpace(args.SaveTo) == "" || strings.HasSuffix(args.SaveTo, "/")) {
		c.faults.Add("save_to must name a file")
	}
	if args.SaveTo != "" && args.Module != "" {
		c.faults.Add("save_to cannot be used with a module, which has no source to save")
	}
	req := c.readRequest(args.RunArgs)
	if err := c.argumentError(); err != nil {
		return nil, err
	}
	req.program.Source, req.program.Module, req.program.Args = source, args.Module, args.Args
	req.text, req.file, req.saveTo = source, args.File, args.SaveTo
	if args.Module != "" {
		req.text = []byte("-m " + args.Module)
	}
	return c.run(ctx, req)
}

func (c *invocation) readSource(code string) []byte {
	if len(code) > maxSource {
		c.faults.Add("the source %w of 8 MiB; keep data in a workspace file, and read that", arguments.ErrTooMany)
	}
	return []byte(code)
}
