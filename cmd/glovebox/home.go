package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/agent"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
)

func homeCommand(flags *config.Flags) *cobra.Command {
	var reset bool
	cmd := &cobra.Command{
		Use:   "home [AGENT]",
		Short: "Print the folder that is programs' HOME in this workspace",
		Long: `Print the folder that is HOME for programs under workspace-write. It holds their
caches and what they install. Each workspace has one for each image. Programs
wrote all that is in it, so run nothing from there outside a sandbox. Each
AGENT of glovebox agent has its own.`,
		Example: "  du -sh \"$(glovebox home)\"\n  glovebox home --reset",
		Args:    cobra.MaximumNArgs(1),
		RunE: inWorkspace(flags, func(_ *cobra.Command, s *config.Settings, args []string) error {
			if len(args) > 0 {
				preset, err := agent.Load(args[0])
				if err != nil {
					return err
				}
				placeAgent(s, preset)
			}
			session, err := stateSession(s)
			if err != nil {
				return err
			}
			defer session.Close()
			path, err := session.Home(interruptible(), reset)
			if err == nil {
				_, err = fmt.Println(path)
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&reset, "reset", false, "empty it first")
	return cmd
}

// separateHostHome changes a [plugin.Config.Home] to give another name if b turns out to be native. What was built
// for an image may not run on the host's system.
func separateHostHome(
	inImage func(context.Context) string, b backend.Backend, s *config.Settings,
) func(context.Context) string {
	if inImage == nil {
		return nil
	}
	return func(ctx context.Context) string {
		if auto, ok := b.(*autoBackend); ok {
			if chosen, _ := auto.choice(ctx); !chosen.isNative {
				return inImage(ctx)
			}
		}
		return s.Agent + " on the host"
	}
}
