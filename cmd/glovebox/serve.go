package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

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
		RunE: withSettings(flags, func(_ *cobra.Command, s *config.Settings, _ []string) error {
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
		}),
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
	options := mcpserver.Options{Version: buildVersion()}
	if refused := s.CheckWorkspace(); refused != nil {
		if len(s.Tenants) > 0 {
			refused = fmt.Errorf("%w; to serve the config's tenants instead, set listen or pass --listen", refused)
		}
		return serveInRoot(s, options, refused)
	}
	ctx := interruptible()
	session, end, err := pooledSession(s, true)
	if err != nil {
		return err
	}
	defer end()
	go session.Warm(nil) // It waits until a backend has been chosen.
	logConfig(s)
	return mcpserver.ServeStdio(ctx, mcpserver.New(session, options))
}

// logConfig puts in the client's log which config is in force, and which of its variables are missing. Some clients
// start a server with few of the user's.
func logConfig(s *config.Settings) {
	if _, err := os.Stat(s.File); err != nil {
		fmt.Fprintf(os.Stderr, "glovebox: no config file was read (looked for %q)\n", s.File)
	} else {
		fmt.Fprintf(os.Stderr, "glovebox: read the config file %q\n", s.File)
	}
	variables := slices.Clone(s.Env)
	for _, secret := range s.Secrets {
		variables = append(variables, secret.Env)
	}
	for _, name := range slices.Sorted(slices.Values(variables)) {
		if name != "" && !strings.Contains(name, "=") && os.Getenv(name) == "" {
			note(name + " is not set, though the settings name it for a secret or for programs; " +
				"if your shell has it, list it among the variables of this server's entry in the client")
		}
	}
}

// serveInRoot serves a client that started us in a folder which cannot be the workspace. It returns refused, which says
// why not, unless the client names another.
func serveInRoot(s *config.Settings, options mcpserver.Options, refused error) error {
	if term.IsTerminal(int(os.Stdin.Fd())) {
		return refused
	}
	ctx, giveUp := context.WithCancel(interruptible())
	defer giveUp()
	// This session runs nothing. It checks the settings, and describes the tools without naming a workspace.
	describing, end, err := pooledSession(s, true)
	if err != nil {
		return err
	}
	tools := describing.Tools("", true)
	end()

	opened := make(chan func(), 1)
	open := func(folder string) (*plugin.Session, error) {
		if err := config.CheckFolder("the client's root", folder); err != nil {
			return nil, err
		}
		inRoot := *s
		inRoot.Workspace = folder
		session, end, err := pooledSession(&inRoot, true)
		if err != nil {
			return nil, err
		}
		opened <- end
		session.Warm(nil)
		logConfig(s)
		fmt.Fprintf(os.Stderr, "glovebox: the workspace is the client's root, %q\n", folder)
		return session, nil
	}
	roots := mcpserver.Roots{Tools: tools, Open: open, Missing: refused, GiveUp: giveUp}
	err = mcpserver.ServeStdio(ctx, mcpserver.NewRooted(roots, options))
	select {
	case end := <-opened:
		end()
		return err
	default:
		return cmp.Or(err, refused)
	}
}
