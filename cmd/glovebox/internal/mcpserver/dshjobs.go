package mcpserver

import (
	"encoding/json"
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

type jobStream struct {
	Text, SpillPath string
	Truncated       bool
}

func (s jobStream) marked() string {
	switch {
	case !s.Truncated:
		return s.Text
	case s.SpillPath == "":
		s.SpillPath = "(unavailable)"
	}
	return fmt.Sprintf("%s\n[output truncated; full output: %s]\n", strings.TrimSuffix(s.Text, "\n"), s.SpillPath)
}

func feedOf(result *plugin.Result) feed {
	var read struct {
		Status, Signal, Error string
		ExitCode              int
		Stdout, Stderr        jobStream
	}
	_ = json.Unmarshal(result.JSON, &read)
	f := feed{Stdout: read.Stdout.marked(), Stderr: read.Stderr.marked()}
	switch read.Status {
	case "running":
		return f
	case "completed":
		f.End = &jobEnd{read.Status, fmt.Sprintf("exit code: %d", read.ExitCode)}
	case "killed":
		f.End = &jobEnd{read.Status, "signal: " + read.Signal}
	default:
		f.End = &jobEnd{read.Status, read.Error}
		return f
	}
	said := []string{"[status: " + read.Status + "]", "[" + f.End.Detail + "]", "[killed by " + f.End.Detail + "]"}
	alreadySaid := func(marker string) bool { return slices.Contains(said, marker) }
	f.Notes = strings.Join(slices.DeleteFunc(slices.Clone(result.Markers), alreadySaid), "\n")
	return f
}
