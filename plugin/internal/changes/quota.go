package changes

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/home"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
)

// Measuring takes time in proportion to what is measured, so each pause is also a multiple of the last measurement.
const (
	runInterval       = 20 * time.Millisecond
	workspaceInterval = time.Second
	pauseFactor       = 3
)

// A quota holds a run to --disk.
type quota struct {
	limit    int64
	recorder *journal.Recorder
	// workspace is set for a tenant, for whom all that is in it counts.
	workspace string

	// home is the lasting one, whose writes nobody announces. homeBefore is what it held when the run began.
	home       string
	homeBefore int64
	homeGrowth atomic.Int64

	// unnamed counts the bytes of files that the run keeps open with no name.
	unnamed  atomic.Int64
	exceeded atomic.Bool

	mu sync.Mutex
	// others is what the workspace holds apart from the run's work. It is measured again after othersExpire.
	others       int64
	othersExpire time.Time
}

// Limited reports whether there is a limit.
func (q *quota) Limited() bool { return q.limit > 0 }

// Unnamed is told how many bytes the run holds in files that have no name.
func (q *quota) Unnamed(bytes int64) { q.unnamed.Store(bytes) }

// CountHome has a lasting home count too. It comes before the program starts.
func (q *quota) CountHome(path string) {
	if q.home = path; path != "" {
		q.homeBefore = journal.Usage(path)
	}
}

// growth returns what the run has added.
func (q *quota) growth() int64 { return q.recorder.Growth() + q.unnamed.Load() + q.homeGrowth.Load() }

// allowance returns how much the run may add in all.
func (q *quota) allowance() int64 {
	if q.workspace == "" {
		return q.limit
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if began := time.Now(); began.After(q.othersExpire) {
		// In this order, what the run adds meanwhile is never counted twice.
		usage := journal.Usage(q.workspace)
		q.others = usage - q.recorder.Growth()
		q.othersExpire = time.Now().Add(max(workspaceInterval, pauseFactor*time.Since(began)))
	}
	return q.limit - q.others - q.homeBefore
}

// mayWrite refuses a tenant whose workspace is full. Otherwise many short runs could each add a little more.
func (q *quota) mayWrite(path string) bool {
	if !q.Limited() || q.workspace == "" {
		return true
	}
	if allowance := q.allowance(); allowance > 0 || q.growth() < allowance {
		return true
	}
	if !journal.Bytecode(path) {
		q.exceeded.Store(true)
	}
	return false
}

// over measures the run. One that has added nothing is never over, so a full workspace can be emptied.
func (q *quota) over() bool {
	if q.home != "" {
		q.homeGrowth.Store(journal.Usage(q.home) - q.homeBefore)
	}
	if growth := q.growth(); growth <= 0 || growth <= q.allowance() {
		return false
	}
	q.exceeded.Store(true)
	return true
}

// Guard calls stop if the run goes over the limit before ctx ends.
func (q *quota) Guard(ctx context.Context, stop func()) {
	for pause := runInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		began := time.Now()
		if q.over() {
			stop()
			return
		}
		pause = max(runInterval, pauseFactor*time.Since(began))
	}
}

// Exceeded reports whether a run that has ended met the limit. No write to a home can be refused, so a tenant's is
// emptied if the run added to it: otherwise many short runs could each add a little more.
func (q *quota) Exceeded() bool {
	exceeded := q.Limited() && (q.over() || q.exceeded.Load())
	if exceeded && q.workspace != "" && q.homeGrowth.Load() > 0 {
		_ = home.Home{Path: q.home}.Reset()
	}
	return exceeded
}
