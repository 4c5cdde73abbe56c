package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// version is that of the stored format.
const version = 2

// What a journal keeps.
const (
	maxAge   = 7 * 24 * time.Hour
	maxBytes = 2 << 30
)

// The names in a journal's folder, and in a run's.
const (
	openFolderName     = "open"
	doneFolderName     = "done"
	snapshotFolderName = "snapshots"
	unrecordedName     = "unrecorded"
	lockName           = "lock"
	prunedName         = "pruned"
	logName            = "log.jsonl"
	runName            = "run.json"
)

var (
	// ErrNoRun means that the journal does not have the run that was asked for.
	ErrNoRun = errors.New("nothing is recorded")
	// ErrAmbiguous means that several ids start as the one that was given does.
	ErrAmbiguous = errors.New("the id is too short")
)

// A Journal is the runs of one workspace. The zero Journal stores nothing, and its recorders only measure.
type Journal struct {
	dir, workspace string
	limit          int64
	// grace is how long a sandbox may go on writing after its glovebox was last known to be alive.
	grace time.Duration
	// quiet is how long a run must change nothing for a step to end.
	quiet time.Duration
}

// In returns the journal that a state folder has for a workspace. It touches no disk.
func In(stateDir, workspace string) Journal {
	dir := filepath.Join(stateDir, "journal", digestOf([]byte(workspace))[:32])
	return Journal{
		dir: dir, workspace: workspace, limit: maxBytes, grace: 1500 * time.Millisecond, quiet: 2 * time.Second,
	}
}

// Recorded reports whether the journal has any run.
func (j Journal) Recorded() bool {
	open, _ := os.ReadDir(filepath.Join(j.dir, openFolderName))
	done, _ := j.listDone()
	return len(open)+len(done) > 0
}

// A doneRun is the folder of a run that has ended. Its name says all that finding and pruning it need.
type doneRun struct {
	dir   string
	ended time.Time
	size  int64
	// of is set for a step, to the id of its run.
	id, of string
}

// moveToDone drops what an ended run does not need from its open folder, and moves that to done.
// Two processes may do so at once.
func (j Journal) moveToDone(dir string, run *Run) (size int64, err error) {
	needed := map[string]bool{runName: true}
	size = 2*blockSize + 512*int64(len(run.Entries))
	for _, e := range run.Entries {
		if base := strconv.Itoa(e.Copy); e.Copy != 0 && !needed[base] {
			needed[base] = true
			size += blockSize
			if info, err := os.Lstat(copyPath(dir, e.Copy)); err == nil {
				size += min(stateOf(info).allocated, info.Size()) / blockSize * blockSize
			}
		}
	}
	present, _ := os.ReadDir(dir)
	for _, each := range present {
		if !needed[each.Name()] {
			_ = os.Remove(filepath.Join(dir, each.Name()))
		}
	}
	done := filepath.Join(j.dir, doneFolderName)
	if err := os.MkdirAll(done, 0o700); err != nil {
		return 0, err
	}
	if f, err := os.OpenFile(filepath.Join(j.dir, unrecordedName), os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_ = errors.Join(f.Close(), os.Chtimes(f.Name(), time.Time{}, time.Unix(0, 0)))
	}
	run.dir = filepath.Join(done, fmt.Sprintf("%020d-%d-%s", run.Ended.UnixNano(), size, folderID(*run)))
	if err := os.Rename(dir, run.dir); err != nil && !hostpath.Exists(run.dir) {
		return 0, err
	}
	return size, nil
}

// listDone lists the runs that have ended, the last first.
func (j Journal) listDone() ([]doneRun, error) {
	done := filepath.Join(j.dir, doneFolderName)
	folders, err := os.ReadDir(done)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	var runs []doneRun
	for _, each := range slices.Backward(folders) {
		parts := strings.SplitN(each.Name(), "-", 3)
		if len(parts) != 3 {
			continue
		}
		ended, endedErr := strconv.ParseInt(parts[0], 10, 64)
		size, sizeErr := strconv.ParseInt(parts[1], 10, 64)
		if endedErr == nil && sizeErr == nil {
			id, of, _ := strings.Cut(parts[2], ".")
			runs = append(runs, doneRun{filepath.Join(done, each.Name()), time.Unix(0, ended), size, id, of})
		}
	}
	return runs, nil
}

// load reads the run in a folder.
func load(dir string) Run {
	run := Run{dir: dir}
	data, err := os.ReadFile(filepath.Join(dir, runName))
	if err == nil {
		err = json.Unmarshal(data, &run)
	}
	run.Entries = slices.DeleteFunc(run.Entries, func(e *entry) bool { return e == nil })
	switch {
	case run.Version > version:
		run.err = fmt.Errorf("the run in %s was recorded by a newer glovebox; use that one", dir)
	case err != nil:
		run.err = fmt.Errorf("the run in %s is damaged (%w); name another, or remove that folder", dir, err)
	}
	return run
}

// folderID is the part of a folder's name that says which run or step it holds.
func folderID(run Run) string { return strings.TrimSuffix(run.ID+"."+run.StepOf, ".") }

// NoteUnrecorded says that a run may have changed the workspace and will leave no record. It works on a full disk,
// since it only sets the time of a file that is there as soon as there is a run to mistake for the latest.
func (j Journal) NoteUnrecorded() {
	if j.dir != "" {
		_ = os.Chtimes(filepath.Join(j.dir, unrecordedName), time.Time{}, time.Now())
	}
}

// unrecorded returns when a run last went unrecorded.
func (j Journal) unrecorded() time.Time {
	if info, err := os.Stat(filepath.Join(j.dir, unrecordedName)); err == nil && info.ModTime().Unix() > 0 {
		return info.ModTime()
	}
	return time.Time{}
}
