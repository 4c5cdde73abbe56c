package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
)

func undoCommand(flags *config.Flags) *cobra.Command {
	var asJSON bool
	var to string
	var paths []string
	cmd := &cobra.Command{
		Use:   "undo [RUN]",
		Short: "Put back what a run changed",
		Long: `Put back what a run changed: by default, the latest change that is still in
force, so that each undo goes one further back. If a path has changed since,
nothing is touched. To redo, give an undo's own id. The start of an id will do.`,
		Example: "  glovebox undo\n  glovebox undo --to 7f3a\n  glovebox undo 7f3a9c01d2e4 --path notes.txt",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := runIDFrom(cmd, args, "to", to)
			if err != nil {
				return err
			}
			session, folder, err := journalSession(flags)
			if err != nil {
				return err
			}
			defer session.Close()
			request := plugin.UndoArgs{RunID: id, Paths: paths}
			if to != "" {
				request.RunID, request.To = "", id
			}
			for i, path := range paths {
				if path != "" && !filepath.IsAbs(path) {
					request.Paths[i] = filepath.Join(folder, path)
				}
			}
			answer, err := session.Undo(interruptible(), plugin.Caller{Console: &plugin.Console{}}, request)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(answer.JSON)
			}
			_, err = fmt.Println(answer.Text)
			return err
		},
	}
	cmd.Flags().StringVar(&to, "to", "", "take back this `RUN` and everything since, as one undo")
	cmd.Flags().StringArrayVar(&paths, "path", nil, "put back only this `PATH` (repeatable)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	return cmd
}

// runIDFrom returns the id that is given as an argument or with a flag. An empty one, as from an unset variable,
// must not come to mean the latest run.
func runIDFrom(cmd *cobra.Command, args []string, flag, value string) (string, error) {
	if cmd.Flags().Changed(flag) {
		args = append(args, value)
	}
	switch {
	case len(args) == 0:
		return "", nil
	case len(args) > 1:
		return "", fmt.Errorf("give either RUN or --%s, not both", flag)
	case strings.TrimSpace(args[0]) == "":
		return "", errors.New("the run's id is empty; glovebox changes lists the ids")
	}
	return strings.TrimSpace(args[0]), nil
}

// journalSession returns a session for the journal as it is, whatever the settings say of later runs. Unless they name
// a workspace, it is the nearest folder that has had runs, and folder is the way from there to the current one.
func journalSession(flags *config.Flags) (_ *plugin.Session, folder string, err error) {
	s, err := flags.Load()
	if err != nil {
		return nil, "", err
	}
	if here, err := os.Getwd(); err == nil && s.Workspace == "" {
		here, _ = filepath.EvalSymlinks(here)
		if s.Workspace = plugin.RecordedWorkspace(s.StateDir, here); s.Workspace != "" {
			folder, _ = filepath.Rel(s.Workspace, here)
		}
	}
	session, err := stateSession(s)
	return session, folder, err
}
