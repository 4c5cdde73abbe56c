package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
)

func undoCommand(flags *config.Flags) *cobra.Command {
	var asJSON bool
	var paths []string
	cmd := &cobra.Command{
		Use:   "undo [RUN]",
		Short: "Put back what a run changed",
		Long: `Put back what a run changed: by default, the last one that changed anything in
the workspace. If a path has changed since, nothing is touched. An undo is a run
too, so a second one takes the first back; to go further back, name the runs.`,
		Example: "  glovebox undo\n  glovebox undo 7f3a9c01d2e4 --path notes.txt",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			session, err := journalSession(flags)
			if err != nil {
				return err
			}
			defer session.Close()
			person := plugin.Caller{Console: &plugin.Console{}}
			answer, err := session.Undo(interruptible(), person, plugin.UndoArgs{RunID: runNamed(args), Paths: paths})
			if err != nil {
				return err
			}
			if asJSON {
				_, err = fmt.Printf("%s\n", answer.JSON)
			} else {
				_, err = fmt.Println(answer.Text)
			}
			return err
		},
	}
	cmd.Flags().StringArrayVar(&paths, "path", nil, "put back only this `PATH` of the workspace (repeatable)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

func runNamed(args []string) string {
	if len(args) == 0 {
		return ""
	}
	return args[0]
}
