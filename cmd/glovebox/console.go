package main

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	exitTimeout    = 124
	exitBrokenPipe = 141

	exitStatusHelp = `The exit status is the program's own, 128+N if signal N killed it, 124 after a
timeout, and 125 if glovebox refused or failed.`
)

// A consoleRun is a program that is run from the command line: the flags that python and exec share, and how its end
// is reported.
type consoleRun struct {
	plugin.RunArgs
	asJSON bool
	// forModel says that a model reads our stderr, and like a person wants to know what changed.
	forModel bool
	// forAgent says that the program is a whole agent, of whose many denials a person wants only a summary.
	forAgent bool
	// ran is the result, once it has been reported.
	ran *plugin.Run
}

func (r *consoleRun) register(f *pflag.FlagSet) {
	f.StringVar(&r.Workdir, "workdir", "", "the `FOLDER` to run in, relative to the workspace")
	f.StringArrayVar(&r.Packages, "with", nil, "install a `PACKAGE` for this run (repeatable)")
	f.BoolVar(&r.asJSON, "json", false, "print the result object instead of the output")
}

// caller returns the caller that runs a program on our console.
func (r *consoleRun) caller(console *plugin.Console) plugin.Caller {
	if !r.asJSON {
		console.Stdout, console.Stderr = os.Stdout, os.Stderr
	}
	return plugin.Caller{Console: console, Progress: note}
}

type runAnswer = *plugin.Answer[*plugin.Run]

// runOnce makes one call that runs a program, in a session of its own.
func runOnce(
	ctx context.Context, s *config.Settings, call func(*plugin.Session) (runAnswer, error),
) (runAnswer, error) {
	// A short call then ends before the first collection. After that the usual rate applies, since the journal of a
	// large run would otherwise take four times its size.
	usual := debug.SetGCPercent(300)
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, usual)
	session, err := oneShotSession(s)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	ignoreSuspend()
	result, err := call(session)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return result, err
}

// report prints what follows a program's own output, and returns its exit status.
func (r *consoleRun) report(ctx context.Context, result runAnswer) error {
	if r.asJSON {
		return printJSON(result.JSON)
	}
	run := result.Value
	r.ran = run
	switch {
	case run.Aborted && ctx.Err() != nil:
		return context.Cause(ctx)
	case run.Aborted:
		return exitStatus(exitBrokenPipe)
	}
	if r.forAgent {
		summarizeAgent(run)
	} else {
		r.printMarkers(result)
	}
	switch {
	case run.TimedOut:
		return exitStatus(exitTimeout)
	case run.Signal != nil:
		return exitStatus(128 + signals.Number(*run.Signal))
	}
	return exitStatus(*run.ExitCode)
}

func (r *consoleRun) printMarkers(result runAnswer) {
	for _, marker := range result.Markers {
		// Scripts take anything on stderr for trouble.
		onlyForPeople := marker == result.Value.ChangesMarker && !r.forModel && !term.IsTerminal(int(os.Stderr.Fd()))
		if !strings.HasPrefix(marker, "[exit code: ") && !onlyForPeople {
			fmt.Fprintln(os.Stderr, marker)
		}
	}
}

// openInput opens a command's FILE argument, or stdin.
func openInput(files []string, what string) (*os.File, error) {
	if len(files) > 0 && files[0] != "-" {
		file, err := os.Open(files[0])
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", what, inert.Error(err))
		}
		return file, nil
	}
	if len(files) == 0 && term.IsTerminal(int(os.Stdin.Fd())) {
		return nil, fmt.Errorf("name a FILE or pipe in %s; see --help for examples", what)
	}
	return os.Stdin, nil
}
