package result

import (
	"cmp"
	"fmt"
	"strings"
)

// The statuses of a job. Failed means that glovebox failed, and not that the program did.
const (
	Running   = "running"
	Completed = "completed"
	Killed    = "killed"
	Failed    = "failed"
)

// JobStarted is the result of a program that was started in the background.
type JobStarted struct {
	Kind  string `json:"kind" enum:"foreground,background"`
	JobID string `json:"jobId"`
	RunID string `json:"runId"`
	Saved *Saved `json:"saved,omitempty"`
}

// Render returns the text for a model, and the markers with which it ends.
func (j *JobStarted) Render() (text string, markers []string) {
	markers = j.Saved.markers()
	return appendLines("started background job "+j.JobID, markers...), markers
}

// A Job is one job in brief.
type Job struct {
	JobID  string `json:"jobId"`
	Label  string `json:"label"`
	Status string `json:"status" enum:"running,completed,killed,failed"`
}

// Text is the job's line for a model.
func (j *Job) Text() string { return fmt.Sprintf("%s [%s] %s", j.JobID, j.Status, j.Label) }

// A JobList is the result of job_list.
type JobList struct {
	Jobs []Job `json:"jobs"`
}

// Text is the list for a model.
func (l *JobList) Text() string {
	var lines []string
	for _, job := range l.Jobs {
		lines = append(lines, job.Text())
	}
	return cmp.Or(strings.Join(lines, "\n"), "(no jobs)")
}

// A JobOutput is the result of job_output. It has an Ending once the job has completed or been killed.
type JobOutput struct {
	JobID  string `json:"jobId"`
	Status string `json:"status" enum:"running,completed,killed,failed"`
	Stdout Output `json:"stdout"`
	Stderr Output `json:"stderr"`
	*Ending
	Error string `json:"error,omitempty"`
	// Matched is set if the call waited for a pattern.
	Matched *bool `json:"matched,omitempty"`
}

// Render returns the text for a model, and the markers with which it ends.
func (j *JobOutput) Render(terms Terms) (text string, markers []string) {
	if j.Stdout.SpillCut || j.Stderr.SpillCut {
		markers = append(markers, Marker("%s", SpillCutNote))
	}
	if j.Matched != nil && !*j.Matched {
		markers = append(markers, Marker("no output matched until"))
	}
	markers = append(markers, Marker("status: %s", j.Status))
	if j.Error != "" {
		markers = append(markers, Marker("%s", j.Error))
	}
	if j.Ending != nil {
		markers = append(markers, j.markers(terms, nil)...)
	}
	return appendLines(cmp.Or(streamsText(j.Stdout, j.Stderr), "(no new output)"), markers...), markers
}
