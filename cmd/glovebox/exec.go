package main

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
)

func execCommand(flags *config.Flags) *cobra.Command {
	var run consoleRun
	var dshSession string
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run any command in a sandbox",
		Long: `Run a command in a fresh sandbox, passing its input, output and signals through.
On a terminal it gets a terminal of its own. It has no timeout unless --timeout
gives one.

` + exitStatusHelp,
		Example: `  glovebox exec -- pytest -q
  glovebox exec --mode read-only -- sha256sum < data.bin
  glovebox exec --backend docker -- bash`,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("name a command, as in glovebox exec -- pytest -q")
			}
			if dshSession != "" {
				return run.execForDSH(flags, dshSession, argv)
			}
			s, err := flags.Load()
			if err == nil {
				err = s.CheckWorkspace()
			}
			if err != nil {
				return err
			}
			console := &plugin.Console{NoTimeout: !cmd.Flags().Changed("timeout") || s.Timeout.None()}
			return run.passThrough(s, run.caller(console), argv)
		},
	}
	run.register(cmd.Flags())
	cmd.Flags().StringVar(&dshSession, "dsh", "", "the DeepSeek Harness session that the command belongs to")
	_ = cmd.Flags().MarkHidden("dsh")  // It is between the two halves of the plugin.
	cmd.Flags().SetInterspersed(false) // All that follows the command's name is the command's.
	return cmd
}

// passThrough runs a command with our terminal and signals as its own, and our stdin unless it has one.
func (r *consoleRun) passThrough(s *config.Settings, from plugin.Caller, argv []string) error {
	var outer *terminal
	if !r.asJSON {
		outer = ourTerminal()
	}
	if outer != nil {
		from.Console.Terminal = outer.inner()
	}
	// Until the program runs, a signal cancels the call and the terminal shows our progress.
	var running atomic.Bool
	ctx, forwarded := forwardSignals(&running)
	from.Console.Signals = forwarded
	from.Console.Stdin = cmp.Or(from.Console.Stdin, ourStdin())
	from.Console.Started = func() {
		running.Store(true)
		outer.makeRaw()
	}
	result, err := runOnce(ctx, s, func(session *plugin.Session) (runAnswer, error) {
		return session.Exec(ctx, from, plugin.ExecArgs{Argv: argv, RunArgs: r.RunArgs})
	})
	outer.restore()
	if err != nil {
		return err
	}
	return r.report(ctx, result)
}
