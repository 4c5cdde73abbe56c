package mcpserver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin"
)

// A feed is one job_output in the form that DSH's job registry takes.
type feed struct {
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// Notes are the markers with which the job ended, but for what End says.
	Notes string  `json:"notes"`
	End   *jobEnd `json:"end,omitempty"`
}

type jobEnd struct {
	Status string `json:"status"`
	Detail string `json:"detail"`
}

// markIfCut adds to a stream's text where the rest of it is.
func markIfCut(text string, truncated bool, spillPath string) string {
	if !truncated {
		return text
	}
	return fmt.Sprintf("%s\n[output truncated; full output: %s]\n",
		strings.TrimSuffix(text, "\n"), cmp.Or(spillPath, "(unavailable)"))
}

func feedOf(read *plugin.JobOutput, markers []string) feed {
	f := feed{
		Stdout: markIfCut(read.Stdout.Text, read.Stdout.Truncated, read.Stdout.SpillPath),
		Stderr: markIfCut(read.Stderr.Text, read.Stderr.Truncated, read.Stderr.SpillPath),
	}
	switch {
	case read.Status == "running":
		return f
	case read.Ending == nil:
		f.End = &jobEnd{read.Status, read.Error}
		return f
	case read.Signal != nil:
		f.End = &jobEnd{read.Status, "signal: " + *read.Signal}
	default:
		f.End = &jobEnd{read.Status, fmt.Sprintf("exit code: %d", *read.ExitCode)}
	}
	said := []string{"[status: " + read.Status + "]", "[" + f.End.Detail + "]", "[killed by " + f.End.Detail + "]"}
	alreadySaid := func(marker string) bool { return slices.Contains(said, marker) }
	f.Notes = strings.Join(slices.DeleteFunc(slices.Clone(markers), alreadySaid), "\n")
	return f
}
