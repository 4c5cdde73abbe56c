package result

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/policy"
)

// The text for a model stays under 48,000 bytes: OutputBudget for the two streams, markerBudget for the markers that
// follow them, and the rest for their framing.
const (
	OutputBudget = 38000
	markerBudget = 8500
	// MaxNote is the most characters of one note or marker.
	MaxNote = 1000
)

// SpillCutNote is said when an Output has SpillCut.
const SpillCutNote = "the spill file holds only the first 64MiB of its stream"

// Terms are what a program ran under. The text needs them to explain an Ending.
type Terms struct {
	// Tool is the tool that ran it.
	Tool    string
	Mode    policy.Mode
	Timeout time.Duration
	Memory  int64
	Pids    int
	Disk    int64
	// CanEscalate says that a person could be asked for a wider mode.
	CanEscalate bool
}

// Render returns the text for a model, and the markers with which it ends.
func (r *Run) Render(terms Terms) (text string, markers []string) {
	markers = r.markers(terms, r.Saved)
	body := cmp.Or(streamsText(r.Stdout, r.Stderr), "("+terms.Tool+" completed with no output)")
	return appendLines(body, markers...), markers
}

// Marker formats a line of ours that follows a program's output. Whatever is put into it, it stays one inert line.
func Marker(format string, args ...any) string {
	return "[" + inert.LineOf(fmt.Sprintf(format, args...), MaxNote) + "]"
}

// appendLines starts each of lines on a line of its own.
func appendLines(text string, lines ...string) string {
	if text != "" && len(lines) > 0 && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + strings.Join(lines, "\n")
}

func streamsText(stdout, stderr Output) string {
	if stderr.Marked() == "" {
		return stdout.Marked()
	}
	return appendLines(stdout.Marked(), "[stderr]", stderr.Marked())
}

// Marked returns the text and, if it was cut, a marker that says where the rest is.
func (o Output) Marked() string {
	if !o.Truncated {
		return o.Text
	}
	return appendLines(o.Text, Marker("output truncated; full output: %s", cmp.Or(o.SpillPath, "(unavailable)")))
}

func (s *Saved) markers() []string {
	if s == nil {
		return nil
	}
	return []string{Marker("saved to %s", inert.Line(s.Path))}
}

// markers returns the lines that follow a program's output. How it ended comes last, and is never dropped.
func (e Ending) markers(terms Terms, saved *Saved) []string {
	var notes, files, figures, hosts []string
	for _, note := range e.Notes {
		notes = append(notes, Marker("%s", note))
	}
	for _, figure := range e.Figures {
		figures = append(figures, Marker("figure: %s", figure.Path))
	}
	for _, denial := range e.Denials {
		target := inert.Line(denial.Target)
		if denial.Kind == FileDenial {
			files = append(files, Marker("%s: %s", target, denial.Reason))
		} else {
			hosts = append(hosts, Marker("sandbox: network access to %s denied: %s", target, denial.Reason))
		}
	}
	denied := terms.DenialMarkers(len(files) > 0, e.Offer)
	details := slices.Concat(notes, files, saved.markers(), e.changesMarkers(), figures, hosts, denied)
	return append(withinBudget(details), e.statusMarkers(terms)...)
}

func (e Ending) statusMarkers(terms Terms) (lines []string) {
	switch e.Limit {
	case MemoryLimit:
		lines = append(lines, Marker("memory limit of %s exceeded", units.BytesSize(float64(terms.Memory))))
	case PidsLimit:
		lines = append(lines, Marker("limit of %d processes and threads reached", terms.Pids))
	case DiskLimit:
		lines = append(lines, Marker("disk limit of %s exceeded", units.BytesSize(float64(terms.Disk))))
	case OutputLimit:
		lines = append(lines, Marker("output limit of 1GiB exceeded"))
	}
	if e.TimedOut {
		lines = append(lines, Marker("timed out after %dms", terms.Timeout.Milliseconds()))
	}
	if e.Signal != nil {
		lines = append(lines, Marker("killed by signal: %s", *e.Signal))
	} else if *e.ExitCode != 0 {
		lines = append(lines, Marker("exit code: %d", *e.ExitCode))
	}
	return lines
}

// withinBudget drops the longest lines until the rest fit.
func withinBudget(lines []string) []string {
	dropped := 0
	for ; len(strings.Join(lines, "\n")) > markerBudget; dropped++ {
		longest := slices.Index(lines, slices.MaxFunc(lines, func(a, b string) int { return len(a) - len(b) }))
		lines = slices.Delete(lines, longest, longest+1)
	}
	if dropped > 0 {
		lines = slices.Insert(lines, 0, Marker("%d long lines are only in the structured result", dropped))
	}
	return lines
}

// DenialMarkers returns the marker of a file denial, if there was one, and the ways past the denials for which a person
// could be asked: the offer of an [Ending], and then a wider mode.
func (t Terms) DenialMarkers(ofFile bool, offer string) (lines []string) {
	resend := "the same program once more"
	switch t.Tool {
	case "exec":
		resend = "the same command once more"
	case "repl": // An interpreter keeps the sandbox that it has.
		resend = "a whole program to the python tool"
	}
	if ofFile {
		lines = append(lines, Marker("sandbox: file access denied under %s mode", t.Mode))
	}
	if offer != "" {
		lines = append(lines, Marker("sandbox: to add only what was denied, send %s with allow: %s and a "+
			"justification; the user is asked to approve", resend, offer))
	}
	if ofFile && t.CanEscalate {
		lines = append(lines, Marker("sandbox: escalation available — if the task needs this access, send %s with "+
			"sandbox_permissions (the narrowest mode that allows it) and a justification; "+
			"the user is asked to approve", resend))
	}
	return lines
}
