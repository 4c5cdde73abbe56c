package batch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// A Summary counts outcomes. The zero value is ready for use.
type Summary struct {
	Lines     int `json:"lines"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Errors    int `json:"errors"`
	// FirstError is the message of the first outcome that Errors counts.
	FirstError string         `json:"firstError,omitempty"`
	Verdicts   map[string]int `json:"verdicts,omitempty"`
	// ExitStatusOnly counts the passes for which nothing but an exit status was checked.
	ExitStatusOnly int `json:"exitStatusOnly"`
	// Score is the mean over all lines. One with an error scores nothing.
	Score float64 `json:"score"`

	points float64
}

// Add counts one outcome.
func (s *Summary) Add(o Outcome) {
	switch {
	case o.Error != "":
		s.Errors++
		s.FirstError = cmp.Or(s.FirstError, o.Error)
	case o.Failed():
		s.Failed++
	default:
		s.Succeeded++
		if o.exitStatusOnly {
			s.ExitStatusOnly++
		}
	}
	if o.Verdict != "" {
		if s.Verdicts == nil {
			s.Verdicts = map[string]int{}
		}
		s.Verdicts[o.Verdict]++
	}
	s.Lines++
	s.points += o.Score
	s.Score = s.points / float64(s.Lines)
}

func (s *Summary) String() string {
	noun := "lines"
	if s.Lines == 1 {
		noun = "line"
	}
	text := fmt.Sprintf("%d %s: %d succeeded, %d ran and failed, %d got an error from glovebox",
		s.Lines, noun, s.Succeeded, s.Failed, s.Errors)
	var counts []string
	for _, verdict := range slices.Sorted(maps.Keys(s.Verdicts)) {
		counts = append(counts, fmt.Sprintf("%d %s", s.Verdicts[verdict], inert.Line(verdict)))
	}
	if len(counts) > 0 {
		text += " (verdicts: " + strings.Join(counts, ", ") + ")"
	}
	if s.ExitStatusOnly > 0 {
		text += fmt.Sprintf("; %d passed on an exit status alone, with no test or expected output", s.ExitStatusOnly)
	}
	return text
}

// Tasks counts the samples of each task, and those that passed.
type Tasks map[string]struct{ samples, passed int }

// Add counts one sample. An error is a failure.
func (t Tasks) Add(o Outcome) {
	count := t[o.Task]
	if count.samples++; o.Error == "" && !o.Failed() {
		count.passed++
	}
	t[o.Task] = count
}

// PassAt estimates, without bias, the share of tasks for which at least one of k samples passes.
func (t Tasks) PassAt(k int) (float64, error) {
	if n := t[""].samples; n > 0 {
		return 0, fmt.Errorf(`--pass-at needs each answer's task, which %d lack; give each line a "task"`, n)
	} else if len(t) == 0 {
		return 0, errors.New("--pass-at needs answers, and there are none")
	}
	sum := 0.0
	for _, name := range slices.Sorted(maps.Keys(t)) {
		n, passed := t[name].samples, t[name].passed
		if n < k {
			return 0, fmt.Errorf("--pass-at %d needs that many samples of each task, and %s has %d",
				k, inert.Line(name), n)
		}
		allFail := 1.0
		for drawn := range k {
			allFail *= float64(max(n-passed-drawn, 0)) / float64(n-drawn)
		}
		sum += 1 - allFail
	}
	return sum / float64(len(t)), nil
}
