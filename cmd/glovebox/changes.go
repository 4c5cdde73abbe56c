package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
)

func changesCommand(flags *config.Flags) *cobra.Command {
	var asDiff, asJSON bool
	var since string
	var count int
	cmd := &cobra.Command{
		Use:   "changes [RUN]",
		Short: "Show what runs changed",
		Long: `List the last runs that changed the workspace, or all that one run changed.
With --diff and no RUN, the last run is shown. The start of an id will do.`,
		Example: "  glovebox changes\n  glovebox changes 7f3a\n  glovebox changes --since 7f3a --diff",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := runIDFrom(cmd, args, "since", since)
			switch {
			case err != nil:
				return err
			case asDiff && asJSON:
				return errors.New("give either --diff or --json, not both")
			case count < 1:
				return errors.New("-n must be 1 or more")
			case cmd.Flags().Changed("number") && (id != "" || asDiff):
				return errors.New("-n is for the list of runs; leave it out, or the run and --diff")
			}
			session, _, err := journalSession(flags)
			if err != nil {
				return err
			}
			defer session.Close()
			history, err := session.History()
			if err != nil {
				return err
			}
			if id == "" && !asDiff {
				return printRuns(history, count, asJSON)
			}
			if id == "" {
				last, err := history.Recent(1, 0)
				if len(last) == 0 && err == nil {
					note(noRuns)
				}
				if len(last) == 0 {
					return err
				}
				id = last[0].RunID
			}
			return printRun(history, id, since != "", asDiff, asJSON)
		},
	}
	cmd.Flags().StringVar(&since, "since", "", "show the net change from just before this `RUN` until now")
	cmd.Flags().IntVarP(&count, "number", "n", plugin.RecentRuns, "list the last `N` runs")
	cmd.Flags().BoolVar(&asDiff, "diff", false, "show the changes as a unified diff")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

const noRuns = "no run is recorded as having changed this workspace"

// printRuns lists the recent runs that can be read.
func printRuns(history *plugin.History, count int, asJSON bool) error {
	mostChanges := 10
	if asJSON {
		mostChanges = math.MaxInt
	}
	runs, err := history.Recent(count, mostChanges)
	switch {
	case err != nil && len(runs) == 0:
		return err
	case err != nil:
		note(err.Error())
	case len(runs) == 0 && !asJSON:
		note(noRuns)
	}
	if asJSON {
		return printJSON(map[string]any{"runs": runs})
	}
	var text strings.Builder
	for _, run := range runs {
		text.WriteString(run.Lines() + "\n")
	}
	_, err = fmt.Print(text.String())
	return err
}

func printRun(history *plugin.History, id string, since, asDiff, asJSON bool) error {
	run, writeDiff, err := history.Find(id, since)
	switch {
	case err != nil:
		return err
	case asJSON:
		return printJSON(run)
	case asDiff && len(run.Changes) == 0 && since:
		note("no file has changed since before run " + run.RunID + ", outside .git, so there is no diff")
		return nil
	case asDiff && len(run.Changes) == 0:
		note("run " + run.RunID + " changed " + plugin.Unlisted + ", so it has no diff")
		return nil
	case asDiff && term.IsTerminal(int(os.Stdout.Fd())):
		return writeDiff(inertStdout{})
	case asDiff:
		return writeDiff(os.Stdout)
	}
	lines := []string{run.Heading()}
	if since {
		lines[0] = "Since just before " + lines[0]
	}
	for _, change := range run.Changes {
		lines = append(lines, change.Operation+"  "+inert.LineOf(change.Path, 4096))
	}
	if run.TouchedHistory {
		lines = append(lines, "It touched git's history.")
	}
	for _, text := range run.Notes {
		lines = append(lines, "Note: "+inert.Line(text))
	}
	_, err = fmt.Println(strings.Join(lines, "\n"))
	return err
}

// inertStdout is stdout for what programs wrote, which must not drive the terminal or hide a line of the diff.
type inertStdout struct{}

func (inertStdout) Write(p []byte) (int, error) {
	_, err := os.Stdout.WriteString(strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(string(p), "\r\n", "\n")))
	return len(p), err
}
