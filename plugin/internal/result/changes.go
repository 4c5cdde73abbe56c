package result

import (
	"cmp"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// Effects are what a run changed.
type Effects struct {
	// Changes is empty if nothing changed, and nil if that is not known.
	Changes        []Change `json:"changes,omitzero"`
	ChangesOmitted int      `json:"changesOmitted,omitempty"`
	// Counts covers the omitted changes too.
	Counts *ChangeCounts `json:"-"`
	// ChangesMarker is the line of the text that tells of them, if there is one.
	ChangesMarker string `json:"-"`
}

// A Change is what happened to one file or link.
type Change struct {
	Path      string `json:"path"`
	Operation string `json:"operation" enum:"create,update,delete"`
}

// Sign stands for the operation in text.
func (c Change) Sign() string {
	return map[string]string{"create": "+", "update": "~", "delete": "-"}[c.Operation]
}

// ChangeCounts counts changes by their operation.
type ChangeCounts struct {
	Created int `json:"created"`
	Updated int `json:"updated"`
	Deleted int `json:"deleted"`
}

// Add counts one change.
func (c *ChangeCounts) Add(operation string) {
	switch operation {
	case "create":
		c.Created++
	case "update":
		c.Updated++
	default:
		c.Deleted++
	}
}

func (e Effects) changesMarkers() []string {
	if e.ChangesMarker == "" {
		return nil
	}
	return []string{e.ChangesMarker}
}

// Undone is the result of undo, which is a run in its turn.
type Undone struct {
	RunID string `json:"runId"`
	// Undid is the id of the run that was taken back.
	Undid string `json:"undid"`
	// Onward says that everything since that run was taken back too.
	Onward bool `json:"-"`
	Effects
	Notes []string `json:"notes,omitempty"`
}

// Render returns the text for a model, and the markers with which it ends.
func (u *Undone) Render() (text string, markers []string) {
	for _, note := range u.Notes {
		markers = append(markers, Marker("%s", note))
	}
	markers = append(markers, u.changesMarkers()...)
	text = "undid run " + u.Undid
	if u.Onward {
		text += " and everything since"
	}
	return appendLines(text, markers...), markers
}

// A PastRun is a run that the journal has, or a step of one.
type PastRun struct {
	RunID string `json:"runId"`
	// StepOf is set for a step, to the id of its run. Running says that that run has not ended.
	StepOf  string    `json:"stepOf,omitempty"`
	Running bool      `json:"running,omitempty"`
	Ended   time.Time `json:"ended"`
	Tool    string    `json:"tool"`
	// Label is the start of what ran, or the path that was saved.
	Label string `json:"label,omitempty"`
	// Others says that it is another caller's.
	Others bool `json:"others,omitempty"`
	// Undid is set for an undo: the id of the run that it took back. Undone says that this one has been taken back.
	Undid  string `json:"undid,omitempty"`
	Undone bool   `json:"undone,omitempty"`
	// Interrupted says that glovebox did not see the run to its end.
	Interrupted    bool     `json:"interrupted,omitempty"`
	Changes        []Change `json:"changes"`
	ChangesOmitted int      `json:"changesOmitted,omitempty"`
	// Summary names the first few changes, and says whether git's history was touched.
	Summary string `json:"-"`
	// TouchedHistory says that the run moved a branch, a tag or HEAD, or removed git's objects.
	TouchedHistory bool     `json:"-"`
	Notes          []string `json:"notes,omitempty"`
}

// Unlisted is what a run with no summary has changed.
const Unlisted = "only folders, or files inside .git"

// Heading says in one line which run it is.
func (r PastRun) Heading() string {
	var remarks []string
	for _, each := range []struct {
		holds bool
		text  string
	}{
		{r.StepOf != "", "a step of " + r.StepOf}, {r.Running, "still running"}, {r.Others, "another caller's"},
		{r.Interrupted, "interrupted"}, {r.Undone, "undone"},
	} {
		if each.holds {
			remarks = append(remarks, each.text)
		}
	}
	what := strings.TrimSpace(r.Tool + "  " + cmp.Or(r.Undid, r.Label))
	heading := inert.Line(r.RunID + "  " + r.Ended.Local().Format(time.DateTime) + "  " + what)
	if len(remarks) > 0 {
		heading += "  (" + inert.Line(strings.Join(remarks, ", ")) + ")"
	}
	return heading
}

// Lines returns the heading, and below it the summary.
func (r PastRun) Lines() string {
	return r.Heading() + "\n    " + inert.Line(cmp.Or(r.Summary, Unlisted))
}

// Changes is the result of the changes tool: a list of runs, or a diff.
type Changes struct {
	Runs []PastRun `json:"runs,omitzero"`
	// RunID is the run whose diff it is, or since which.
	RunID string `json:"runId,omitempty"`
	Effects
	Diff      string   `json:"diff,omitempty"`
	Truncated bool     `json:"truncated,omitempty"`
	Notes     []string `json:"notes,omitempty"`
}

// Render returns the text for a model, and the markers with which it ends.
func (c *Changes) Render() (text string, markers []string) {
	for _, note := range c.Notes {
		markers = append(markers, Marker("%s", note))
	}
	if c.Truncated {
		markers = append(markers, Marker("the diff is cut short; it has %d files in all, which you can read",
			len(c.Changes)+c.ChangesOmitted))
	}
	var lines []string
	for _, run := range c.Runs {
		lines = append(lines, run.Lines())
	}
	text = cmp.Or(strings.Join(lines, "\n"), "no run is recorded as having changed this workspace")
	if c.RunID != "" {
		text = cmp.Or(c.Diff, "no file differs, outside .git")
	}
	return appendLines(text, markers...), markers
}
