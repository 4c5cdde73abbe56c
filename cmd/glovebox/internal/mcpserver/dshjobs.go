package mcpserver

import (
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

func feedOf(read *plugin.JobOutput, markers []string) feed {
	f := feed{Stdout: read.Stdout.Marked(), Stderr: read.Stderr.Marked()}
	// More text may follow, so a marker must end its line.
	if read.Stdout.Truncated {
		f.Stdout += "\n"
	}
	if read.Stderr.Truncated {
		f.Stderr += "\n"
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
