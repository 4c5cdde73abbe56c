package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
)

// recentRuns is how many runs are listed.
const recentRuns = 20

// unlisted is what a run with no summary has changed.
const unlisted = "only folders, or files inside .git"

func changesCommand(flags *config.Flags) *cobra.Command {
	var asDiff, asJSON bool
	cmd := &cobra.Command{
		Use:   "changes [RUN]",
		Short: "Show what runs changed",
		Long: `List the last runs that changed the workspace, or all that one run changed.
With --diff and no RUN, the last run is shown.`,
		Example: "  glovebox changes\n  glovebox changes 7f3a9c01d2e4\n  glovebox changes --diff",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if asDiff && asJSON {
				return errors.New("give either --diff or --json, not both")
			}
			session, err := journalSession(flags)
			if err != nil {
				return err
			}
			defer session.Close()
			id := runNamed(args)
			runs, err := pastRuns(session, id)
			switch {
			case err != nil:
				return err
			case asJSON && id != "":
				return json.NewEncoder(os.Stdout).Encode(runs[0])
			case asJSON:
				return json.NewEncoder(os.Stdout).Encode(map[string]any{"runs": runs})
			case len(runs) == 0:
				note("no run is recorded as having changed this workspace")
				return nil
			case asDiff && len(runs[0].Changes) == 0:
				note("run " + runs[0].RunID + " changed " + unlisted + ", so it has no diff")
				return nil
			case asDiff:
				return printDiff(session, runs[0].RunID)
			case id != "":
				_, err = fmt.Print(describeChanges(runs[0]))
			default:
				_, err = fmt.Print(describeRuns(runs))
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asDiff, "diff", false, "show the changes as a unified diff")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// pastRuns returns the run that has an id, or for none the recent ones that can be read.
func pastRuns(session *plugin.Session, id string) ([]plugin.PastRun, error) {
	runs := []plugin.PastRun{}
	var failed error
	for run, err := range session.PastRuns(id) {
		if err != nil {
			failed = cmp.Or(failed, err)
		} else if runs = append(runs, run); len(runs) == recentRuns {
			break
		}
	}
	if failed != nil && len(runs) > 0 {
		note(failed.Error())
		return runs, nil
	}
	return runs, failed
}

func describeRuns(runs []plugin.PastRun) string {
	var text strings.Builder
	for _, run := range runs {
		summary := cmp.Or(run.Summary, unlisted)
		fmt.Fprintf(&text, "%s\n    %s\n", heading(run), inert.Line(summary))
	}
	return text.String()
}

func describeChanges(run plugin.PastRun) string {
	lines := []string{heading(run)}
	for _, change := range run.Changes {
		lines = append(lines, change.Operation+"  "+inert.LineOf(change.Path, 4096))
	}
	if run.TouchedHistory {
		lines = append(lines, "It touched git's history.")
	}
	for _, text := range run.Notes {
		lines = append(lines, "Note: "+inert.Line(text))
	}
	return strings.Join(lines, "\n") + "\n"
}

func heading(run plugin.PastRun) string {
	what := strings.TrimSpace(run.Tool + "  " + cmp.Or(run.Undid, run.Label))
	if run.Interrupted {
		what += "  (interrupted)"
	}
	return inert.Line(run.RunID + "  " + run.Ended.Local().Format(time.DateTime) + "  " + what)
}

func printDiff(session *plugin.Session, id string) error {
	if term.IsTerminal(int(os.Stdout.Fd())) {
		return session.WriteDiff(harmlessOutput{}, id)
	}
	return session.WriteDiff(os.Stdout, id)
}

// harmlessOutput is stdout for what programs wrote, which must not drive the terminal or hide a line of the diff.
type harmlessOutput struct{}

func (harmlessOutput) Write(p []byte) (int, error) {
	_, err := os.Stdout.WriteString(strings.Map(func(r rune) rune {
		if r != '\n' && r != '\t' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return unicode.ReplacementChar
		}
		return r
	}, strings.ReplaceAll(string(p), "\r\n", "\n")))
	return len(p), err
}
