package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/mcpserver"
	"github.com/glovebox-sh/glovebox/plugin"
)

func serveCommand(flags *config.Flags) *cobra.Command {
	var dsh, check bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the tools to agents over MCP",
		Long:  "Serve the tools over MCP on stdin and stdout or, with --listen, to a team\nover HTTP.",
		Example: `  glovebox serve --workspace ~/project --preload pandas
  glovebox serve --listen 127.0.0.1:8080 --backend docker --config team.toml
  glovebox serve --check --config team.toml`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			s, err := flags.Load()
			if err != nil {
				return err
			}
			if check {
				return checkTeam(flags, s)
			}
			if s.Listen != "" && !dsh {
				return serveTeam(flags, s)
			}
			// An agent at work would pay for grade's description in every turn, and never use it.
			if len(s.Tools) == 0 {
				s.Tools = slices.DeleteFunc(plugin.ToolNames(), func(name string) bool { return name == "grade" })
			}
			if dsh {
				return serveDSH(s)
			}
			return serveStdio(s)
		},
	}
	flags.RegisterServer(cmd.Flags())
	cmd.Flags().BoolVar(&dsh, "dsh", false,
		"serve the DeepSeek Harness plugin, which names the workspace and mode of each call")
	cmd.Flags().BoolVar(&check, "check", false, "try a team's config, workspaces and images, and exit")
	cmd.MarkFlagsMutuallyExclusive("dsh", "check")
	cmd.MarkFlagsMutuallyExclusive("dsh", "listen")
	return cmd
}

func serveStdio(s *config.Settings) error {
	if err := s.CheckWorkspace(); err != nil {
		return err
	}
	ctx := interruptible()
	session, end, err := pooled(s, true, nil)
	if err != nil {
		return err
	}
	defer end()
	session.Warm(nil)
	return mcpserver.ServeStdio(ctx, mcpserver.New(session, mcpserver.Options{Version: buildVersion()}))
}
