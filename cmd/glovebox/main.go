// Glovebox runs Python, commands and HTTP requests for AI agents and CI without trusting them.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/plainjson"
)

// version is set by the release build.
var version string

// An exitStatus ends a command with that status and no message.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// exitRefused keeps our failures apart from a program's own status.
const exitRefused = 125

func main() {
	var flags config.Flags
	root := &cobra.Command{
		Use:   "glovebox",
		Short: "Run Python, commands and HTTP requests without trusting them",
		Example: `  echo 'print("你好")' | glovebox python
  glovebox exec -- pytest -q
  glovebox agent claude
  glovebox http https://example.com
  glovebox serve
  glovebox doctor`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	flags.Register(root.PersistentFlags())
	root.AddCommand(
		agentCommand(&flags),
		pythonCommand(&flags),
		execCommand(&flags),
		httpCommand(&flags),
		batchCommand(&flags),
		gradeCommand(&flags),
		reportCommand(),
		serveCommand(&flags),
		changesCommand(&flags),
		undoCommand(&flags),
		homeCommand(&flags),
		tokenCommand(),
		imageCommand(&flags),
		doctorCommand(&flags),
		versionCommand(),
	)
	addHelp(root, &flags)

	// A closed stdout is then a failed write, after which we clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	cmd, err := root.ExecuteC()
	status := exitStatus(0)
	if err != nil && !errors.As(err, &status) {
		note(err.Error())
		status = 1
		if cmd.Name() == "python" || cmd.Name() == "exec" || cmd.Name() == "agent" {
			status = exitRefused
		}
	}
	os.Exit(int(status))
}

// note tells the user something, on stderr.
func note(message string) { fmt.Fprintln(os.Stderr, "glovebox:", inert.Message(message)) }

// printJSON prints a value on one line of stdout.
func printJSON(value any) error {
	_, err := fmt.Printf("%s\n", plainjson.Must(value))
	return err
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Printf("glovebox %s (%s, %s/%s)\n", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}

func buildVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
