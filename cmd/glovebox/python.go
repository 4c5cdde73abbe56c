package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
)

// readLimit is past the longest source, so that the tool can refuse it.
const readLimit = 8<<20 + 1

type pythonFlags struct {
	consoleRun
	code, module, saveTo string
	stdin                bool
}

func pythonCommand(flags *config.Flags) *cobra.Command {
	var p pythonFlags
	cmd := &cobra.Command{
		Use:   "python [FILE | -c SOURCE | -m MODULE] [ARG...]",
		Short: "Run a Python program in a sandbox",
		Long: `Run a Python program from FILE, -c, -m or stdin in a fresh sandbox, and pass on
its output. Flags after FILE are ours too, so put the program's own after --.

` + exitStatusHelp,
		Example: `  echo 'print("你好")' | glovebox python
  glovebox python --mode read-only report.py data.csv -- --verbose
  glovebox python --with httpx --allow-net api.github.com fetch.py
  glovebox python -i -m json.tool < data.json`,
		RunE: inWorkspace(flags, func(cmd *cobra.Command, s *config.Settings, args []string) error {
			program, err := p.program(cmd, args, s)
			if err != nil {
				return err
			}
			ctx := interruptible()
			console := &plugin.Console{NoTimeout: s.Timeout.None()}
			if p.stdin {
				console.Stdin = ourStdin()
			}
			result, err := runOnce(ctx, s, func(session *plugin.Session) (runAnswer, error) {
				return session.Python(ctx, p.caller(console), *program)
			})
			if err != nil {
				return err
			}
			if result.Value.ReadInput && inputIsWaiting() {
				note("the program read an empty stdin, though input is waiting; -i gives it that input")
			}
			return p.report(ctx, result)
		}),
	}
	f := cmd.Flags()
	f.StringVarP(&p.code, "code", "c", "", "the program's `SOURCE`")
	f.StringVarP(&p.module, "module", "m", "", "run a `MODULE`, as python -m does")
	f.BoolVarP(&p.stdin, "stdin", "i", false, "give the program our stdin, which is otherwise left unread")
	f.StringVar(&p.saveTo, "save-to", "", "save the source to `FILE` first")
	p.register(f)
	return cmd
}

// program says what to run, and with which arguments.
func (p *pythonFlags) program(cmd *cobra.Command, args []string, s *config.Settings) (*plugin.PythonArgs, error) {
	program := &plugin.PythonArgs{Code: p.code, Module: p.module, Args: args, SaveTo: p.saveTo, RunArgs: p.RunArgs}
	hasCode, hasModule := cmd.Flags().Changed("code"), cmd.Flags().Changed("module")
	switch {
	case hasCode && hasModule:
		return nil, errors.New("give either -c or -m, not both")
	case hasCode && len(args) > 0 && cmd.ArgsLenAtDash() != 0 && strings.HasSuffix(args[0], ".py"):
		return nil, errors.New("give either FILE or -c, not both; if that file is an argument, put it after --")
	case hasModule && p.module == "":
		return nil, errors.New("-m needs the name of a module")
	case hasCode || hasModule:
		return program, nil
	case p.stdin && (len(args) == 0 || args[0] == "-"):
		return nil, errors.New("with -i, stdin is the program's input; give the program as FILE, -c or -m")
	}
	var err error
	if program.Code, err = readSource(args); err != nil || len(args) == 0 {
		return program, err
	}
	program.File, program.Args = args[0], args[1:]
	if info, err := os.Stat(program.File); err != nil || !info.Mode().IsRegular() || program.File == "-" {
		program.File = ""
	} else if s.Workspace != "" || p.Workdir != "" { // The program starts elsewhere than we do.
		program.File, _ = filepath.Abs(program.File)
	}
	return program, nil
}

func readSource(files []string) (string, error) {
	file, err := openInput(files, "the program")
	if err != nil {
		return "", err
	}
	source, err := io.ReadAll(io.LimitReader(file, readLimit))
	if bytes.IndexByte(source, 0) >= 0 {
		return "", errors.New("the program has NUL bytes, so it is UTF-16 or not text; save it as UTF-8")
	}
	return string(source), err
}
