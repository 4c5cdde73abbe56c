package audit

import (
	"io"
	"time"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/policy"
)

// version is the format's. Adding a field does not change it.
const version = 1

// A Line is one line of the log.
type Line struct {
	Version int       `json:"v"`
	Time    time.Time `json:"time"`
	// Event is "start" or "end" for the two lines of a call, which have the same ID. The team server has others.
	Event    string      `json:"event"`
	ID       string      `json:"id"`
	RunID    string      `json:"runId,omitempty"`
	Tenant   string      `json:"tenant,omitempty"`
	Client   string      `json:"client,omitempty"`
	Token    string      `json:"token,omitempty"`
	Tool     string      `json:"tool,omitempty"`
	Source   string      `json:"sourceSha256,omitempty"`
	Path     string      `json:"path,omitempty"`
	Mode     policy.Mode `json:"mode,omitempty"`
	Backend  string      `json:"backend,omitempty"`
	Image    string      `json:"imageDigest,omitempty"`
	Approval *Approval   `json:"approval,omitempty"`

	Network        []Decision `json:"network,omitempty"`
	NetworkOmitted int        `json:"networkOmitted,omitempty"`
	// Outcome is set on the last line.
	Outcome *Outcome `json:"outcome,omitempty"`
	// RefusalsOmitted counts the unauthorized requests since the last that got a line.
	RefusalsOmitted int64 `json:"refusalsOmitted,omitempty"`
}

// Append writes the line to a log in one Write, with the format's version and the present time.
func (l Line) Append(log io.Writer) error {
	l.Version, l.Time = version, time.Now().UTC()
	_, err := log.Write(append(plainjson.Must(l), '\n'))
	return err
}

// An Approval is the answer to an escalation.
type Approval struct {
	Mode    policy.Mode `json:"mode"`
	Granted bool        `json:"granted"`
	// Allow has what was to be added to the sandbox, as the person was shown it.
	Allow []string `json:"allow,omitempty"`
}

// A Decision is the gate's on one destination.
type Decision struct {
	Target  string `json:"target"`
	Allowed bool   `json:"allowed"`
	Reason  string `json:"reason,omitempty"`
}

// An Outcome is how a call ended.
type Outcome struct {
	Status      string               `json:"status"`
	Code        string               `json:"code,omitempty"`
	ExitCode    *int                 `json:"exitCode,omitempty"`
	Signal      *string              `json:"signal,omitempty"`
	Limit       string               `json:"limit,omitempty"`
	FileDenials int                  `json:"fileDenials,omitempty"`
	Changes     *result.ChangeCounts `json:"changes,omitempty"`
	Enforcement string               `json:"enforcement,omitempty"`
	Verdict     string               `json:"verdict,omitempty"`
	HTTPStatus  int                  `json:"httpStatus,omitempty"`
	Bytes       int64                `json:"bytes,omitempty"`
	DurationMs  int64                `json:"durationMs"`
}

// OutcomeOf sums up a program's ending.
func OutcomeOf(end result.Ending) Outcome {
	outcome := Outcome{
		Status: "exited", ExitCode: end.ExitCode, Signal: end.Signal,
		Limit: end.Limit, Enforcement: end.Sandbox.Enforcement, Changes: end.Counts,
	}
	switch {
	case end.TimedOut:
		outcome.Status = "timed_out"
	case end.Aborted:
		outcome.Status = "aborted"
	case end.Signal != nil:
		outcome.Status = "killed"
	}
	for _, denial := range end.Denials {
		if denial.Kind == result.FileDenial {
			outcome.FileDenials++
		}
	}
	return outcome
}
