// Package result holds the typed results of the tools that run programs, and their text for a model. The JSON of these
// types is what docs/tools.md promises, and the tools' output schemas are derived from them.
package result

import "github.com/glovebox-sh/glovebox/policy"

// A Run is the result of a program that ran in the foreground.
type Run struct {
	Kind string `json:"kind" enum:"foreground,background"`
	Ending
	TimeoutMs int64  `json:"timeoutMs"`
	Stdout    Output `json:"stdout"`
	Stderr    Output `json:"stderr"`
	Saved     *Saved `json:"saved,omitempty"`
}

// An Ending is how a program ended, in the foreground or as a job.
type Ending struct {
	// Exactly one of ExitCode and Signal is set.
	ExitCode *int    `json:"exitCode"`
	Signal   *string `json:"signal"`
	// TimedOut and Aborted say that glovebox ended the program: at its deadline, or because its caller gave up.
	TimedOut   bool     `json:"timedOut"`
	Aborted    bool     `json:"aborted"`
	Sandbox    Sandbox  `json:"sandbox"`
	DurationMs int64    `json:"durationMs"`
	RunID      string   `json:"runId"`
	Usage      Usage    `json:"usage"`
	Limit      string   `json:"limit,omitempty" enum:"memory,pids,output,disk"`
	Denials    []Denial `json:"denials,omitempty"`
	Figures    []Figure `json:"figures,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	Effects
	// Unwatched says why the sandbox could not announce its writes, if it was asked to.
	Unwatched string `json:"-"`
	// Offer is the allow argument, in JSON, that would get past the denials, if a person could be asked for it.
	Offer string `json:"-"`
	// ReadInput says that a program which was given no input tried to read some.
	ReadInput bool `json:"-"`
}

// The limits that can end a run.
const (
	MemoryLimit = "memory"
	PidsLimit   = "pids"
	OutputLimit = "output"
	DiskLimit   = "disk"
)

// Sandbox says what confined a program.
type Sandbox struct {
	Mode        policy.Mode `json:"mode" enum:"read-only,workspace-write,danger-full-access"`
	Denied      bool        `json:"denied"`
	Enforcement string      `json:"enforcement" enum:"full,partial,none"`
	Backend     string      `json:"backend"`
}

// Usage is what a program and all its descendants used.
type Usage struct {
	CPUMs           int64 `json:"cpuMs"`
	PeakMemoryBytes int64 `json:"peakMemoryBytes"`
}

// A Denial is something that the sandbox refused to a program.
type Denial struct {
	Kind   string `json:"kind" enum:"file,network"`
	Target string `json:"target"`
	Reason string `json:"reason"`
}

// The kinds of Denial.
const (
	FileDenial    = "file"
	NetworkDenial = "network"
)

// A Figure is a picture that a program drew.
type Figure struct {
	Path     string `json:"path"`
	MimeType string `json:"mimeType"`
}

// An Output is what a program wrote to one stream.
type Output struct {
	Text      string `json:"text"`
	Truncated bool   `json:"truncated"`
	SpillPath string `json:"spillPath,omitempty"`
	// SpillCut says that the spill file holds only the start of the stream.
	SpillCut bool `json:"-"`
}

// Saved describes the file that save_to wrote.
type Saved struct {
	Path      string `json:"path"`
	Operation string `json:"operation" enum:"create,update"`
}

// FigurePaths lists the files of the figures.
func (e Ending) FigurePaths() (paths []string) {
	for _, figure := range e.Figures {
		paths = append(paths, figure.Path)
	}
	return paths
}
