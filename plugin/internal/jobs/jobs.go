// Package jobs keeps a session's background programs, and what they have printed.
package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

const (
	maxRunning  = 10 // for each owner
	maxFinished = 100
	// retention is how long a finished job can be read.
	retention = 30 * time.Minute
	maxLabel  = 72
)

// A Registry holds the jobs of a session's owners, who do not see each other's. The zero value is ready for use.
type Registry struct {
	// CountIn, if set, is a folder in which jobs are numbered, for callers who may hold an id longer than we live.
	CountIn string

	mu      sync.Mutex
	started map[string]int // by tool
	all     []*Job         // oldest first
	running sync.WaitGroup
}

// A Program is what a job runs.
type Program struct {
	// Source gives the job its label.
	Source []byte
	Terms  result.Terms
	// Output is closed when the job is forgotten.
	Output outputs.Capture
	// Run runs the program until it ends or ctx does, and passes signals on to it.
	Run func(ctx context.Context, signals <-chan int) (result.Ending, error)
}

// Reserve takes a place under the limit, so that a refusal comes before anything is saved or started. The Job must
// then be started or forgotten.
func (r *Registry) Reserve(owner, tool string) (*Job, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	running := 0
	for _, other := range r.all {
		if other.owner == owner && !other.finished() {
			running++
		}
	}
	if running >= maxRunning {
		return nil, refusal.Busy.Errorf(
			"%d jobs are running, which is the limit; wait for one or stop one with job_kill", running)
	}
	var number int
	if r.CountIn != "" {
		var err error
		if number, err = nextNumber(r.CountIn, tool); err != nil {
			return nil, refusal.Unavailable.Errorf("the job cannot be numbered in the state folder: %w", err)
		}
	}
	job := &Job{owner: owner, number: number, signals: make(chan int, 1), done: make(chan struct{})}
	r.all = append(r.all, job)
	return job, nil
}

// Start runs a reserved job until it ends or ctx does, and returns its id at once.
func (r *Registry) Start(ctx context.Context, job *Job, program Program) string {
	ctx, kill := context.WithCancel(ctx)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started == nil {
		r.started = map[string]int{}
	}
	tool := program.Terms.Tool
	r.started[tool]++
	job.id, job.label = fmt.Sprintf("%s-%d", tool, cmp.Or(job.number, r.started[tool])), Label(program.Source)
	job.terms, job.output, job.kill = program.Terms, program.Output, kill

	r.running.Go(func() {
		defer kill()
		job.end, job.err = program.Run(ctx, job.signals)
		close(job.done)
		r.expireLater(job)
	})
	return job.id
}

// Label returns the first line that is not blank.
func Label(source []byte) string {
	line, _, _ := strings.Cut(strings.TrimSpace(string(source[:min(len(source), 4096)])), "\n")
	return fmt.Sprintf("%.*s", maxLabel, inert.Line(strings.TrimSpace(line)))
}

// expireLater lets a finished job be read for a while, and only so many of them.
func (r *Registry) expireLater(job *Job) {
	r.mu.Lock()
	job.expiry = time.AfterFunc(retention, func() { r.Forget(job) })
	finished := slices.DeleteFunc(slices.Clone(r.all), func(other *Job) bool { return !other.finished() })
	r.mu.Unlock()
	if len(finished) > maxFinished {
		r.Forget(finished[0])
	}
}

// Forget drops a job that has finished, or was never started.
func (r *Registry) Forget(job *Job) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.Index(r.all, job)
	if i < 0 {
		return
	}
	r.all = slices.Delete(r.all, i, i+1)
	if job.expiry != nil {
		job.expiry.Stop()
	}
	if job.id != "" {
		job.output.Close()
	}
}

// Owned lists an owner's jobs, oldest first.
func (r *Registry) Owned(owner string) []*Job {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.all), func(job *Job) bool { return job.owner != owner || job.id == "" })
}

// Find returns one of an owner's jobs.
func (r *Registry) Find(owner, id string) (*Job, error) {
	for _, job := range r.Owned(owner) {
		if job.id == id {
			return job, nil
		}
	}
	return nil, refusal.NotFound.Errorf("there is no job %.40q; finished jobs expire, none outlives a restart or "+
		"new settings, and job_list shows the rest", id)
}

// Close waits for the jobs, whose contexts must have ended, and forgets them.
func (r *Registry) Close() {
	r.running.Wait()
	r.mu.Lock()
	all := slices.Clone(r.all)
	r.mu.Unlock()
	for _, job := range all {
		r.Forget(job)
	}
}
