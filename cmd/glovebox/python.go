package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	exitTimeout    = 124
	exitBrokenPipe = 141
	// readLimit is past the longest source, so that the tool can refuse it.
	readLimit = 8<<20 + 1
)

func pythonCommand(flags *config.Flags) *cobra.Command {
	var (
		code      string
		asJSON    bool
		arguments struct {
			Workdir  string   `json:"workdir,omitempty"`
			SaveTo   string   `json:"save_to,omitempty"`
			Packages []string `json:"packages,omitempty"`
		}
	)
	cmd := &cobra.Command{
		Use:   "python [FILE]",
		Short: "Run a Python program in a sandbox",
		Long: `Run a Python program from FILE, -c or stdin in a fresh sandbox, and pass on its
output.

The exit status is the program's own, 128+N if signal N killed it, 124 after a
timeout, and 125 if glovebox refused or failed.`,
		Example: `  echo 'print("你好")' | glovebox python
  glovebox python --backend docker --mode read-only analysis.py
  glovebox python --with httpx --allow-net api.github.com fetch.py
  glovebox python --json --timeout 5s -c 'open("/etc/x", "w")'`,
		RunE: func(cmd *cobra.Command, files []string) error {
			if len(files) > 1 {
				return errors.New("name one FILE; a program gets no arguments, so pass values with --env")
			}
			s, err := flags.Load()
			if err == nil {
				err = s.CheckWorkspace()
			}
			if err != nil {
				return err
			}
			console := &plugin.Console{Source: []byte(code), NoTimeout: s.Timeout.None()}
			if !cmd.Flags().Changed("code") {
				console.Source, err = readSource(files)
			} else if len(files) > 0 {
				err = errors.New("give either FILE or -c, not both")
			}
			if err != nil {
				return err
			}
			if !asJSON {
				console.Stdout, console.Stderr = os.Stdout, os.Stderr
			}
			raw, _ := json.Marshal(arguments)
			return runPython(s, plugin.Call{Tool: "python", Arguments: raw, Console: console, Progress: note})
		},
	}
	f := cmd.Flags()
	f.StringVarP(&code, "code", "c", "", "the program's `SOURCE`")
	f.StringVar(&arguments.Workdir, "workdir", "", "the `FOLDER` to run in, relative to the workspace")
	f.StringVar(&arguments.SaveTo, "save-to", "", "save the source to `FILE` first")
	f.StringArrayVar(&arguments.Packages, "with", nil, "install a `PACKAGE` for this run (repeatable)")
	f.BoolVar(&asJSON, "json", false, "print the result object instead of the output")
	return cmd
}

// openInput opens a command's FILE argument, or stdin.
func openInput(files []string, what string) (*os.File, error) {
	if len(files) > 0 && files[0] != "-" {
		file, err := os.Open(files[0])
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", what, err)
		}
		return file, nil
	}
	if len(files) == 0 && term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, fmt.Errorf("name a FILE or pipe in %s; see --help for examples", what)
	}
	return os.Stdin, nil
}

func readSource(files []string) ([]byte, error) {
	file, err := openInput(files, "the program")
	if err != nil {
		return nil, err
	}
	source, err := io.ReadAll(io.LimitReader(file, readLimit))
	if bytes.IndexByte(source, 0) >= 0 {
		return nil, errors.New("the program has NUL bytes, so it is UTF-16 or not text; save it as UTF-8")
	}
	return source, err
}

func runPython(s *config.Settings, call plugin.Call) error {
	session, err := oneShot(s)
	if err != nil {
		return err
	}
	defer session.Close()
	refuseToSuspend()
	ctx := interruptible()
	result, err := session.Call(ctx, call)
	if err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	if call.Console.Stdout == nil {
		_, err := fmt.Printf("%s\n", result.JSON)
		return err
	}

	var end struct {
		ExitCode          *int
		Signal            string
		TimedOut, Aborted bool
	}
	if err := json.Unmarshal(result.JSON, &end); err != nil {
		return err
	}
	switch {
	case end.Aborted && ctx.Err() != nil:
		return context.Cause(ctx)
	case end.Aborted:
		return exitStatus(exitBrokenPipe)
	}
	for _, marker := range result.Markers {
		if !strings.HasPrefix(marker, "[exit code: ") {
			fmt.Fprintln(os.Stderr, marker)
		}
	}
	switch {
	case end.TimedOut:
		return exitStatus(exitTimeout)
	case end.ExitCode == nil:
		return exitStatus(128 + signals.Number(end.Signal))
	}
	return exitStatus(*end.ExitCode)
}
