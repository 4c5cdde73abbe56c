package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// version is that of the stored format.
const version = 1

// What a journal keeps.
const (
	maxAge   = 7 * 24 * time.Hour
	maxBytes = 2 << 30
)

// The names in a journal's folder, and in a run's.
const (
	openFolderName = "open"
	doneFolderName = "done"
	lockName       = "lock"
	prunedName     = "pruned"
	logName        = "log.jsonl"
	runName        = "run.json"
)

// ErrNoRun means that the journal does not have the run that was asked for.
var ErrNoRun = errors.New("nothing is recorded")

// A Journal is the runs of one workspace. The zero Journal stores nothing, and its recorders only measure.
type Journal struct {
	dir, workspace string
	limit          int64
	// linger is how long a sandbox may go on writing after its glovebox was last known to be alive.
	linger time.Duration
}

// In returns the journal that a state folder has for a workspace. It touches no disk.
func In(stateDir, workspace string) Journal {
	dir := filepath.Join(stateDir, "journal", digestOf([]byte(workspace))[:32])
	return Journal{dir: dir, workspace: workspace, limit: maxBytes, linger: 1500 * time.Millisecond}
}

// A shelved run has ended. Its folder's name says all that finding and pruning it need.
type shelved struct {
	dir   string
	ended time.Time
	size  int64
	id    string
}

// shelve drops what an ended run does not need from its open folder, and moves that among the others.
// Two processes may do so at once.
func (j Journal) shelve(dir string, run *Run) (size int64, err error) {
	needed := map[string]bool{runName: true}
	size = 2*blockSize + 512*int64(len(run.Entries))
	for _, e := range run.Entries {
		if base := strconv.Itoa(e.Copy); e.Copy != 0 && !needed[base] {
			needed[base] = true
			size += (e.Before.Size + blockSize - 1) / blockSize * blockSize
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
	run.dir = filepath.Join(done, fmt.Sprintf("%020d-%d-%s", run.Ended.UnixNano(), size, run.ID))
	if err := os.Rename(dir, run.dir); err != nil && !hostpath.Exists(run.dir) {
		return 0, err
	}
	return size, nil
}

// shelf lists the runs that have ended, the last first.
func (j Journal) shelf() ([]shelved, error) {
	done := filepath.Join(j.dir, doneFolderName)
	folders, err := os.ReadDir(done)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot read the journal: %w", err)
	}
	var runs []shelved
	for _, each := range slices.Backward(folders) {
		parts := strings.SplitN(each.Name(), "-", 3)
		if len(parts) != 3 {
			continue
		}
		ended, endedErr := strconv.ParseInt(parts[0], 10, 64)
		size, sizeErr := strconv.ParseInt(parts[1], 10, 64)
		if endedErr == nil && sizeErr == nil {
			runs = append(runs, shelved{filepath.Join(done, each.Name()), time.Unix(0, ended), size, parts[2]})
		}
	}
	return runs, nil
}

func load(dir string) (Run, error) {
	run := Run{dir: dir}
	data, err := os.ReadFile(filepath.Join(dir, runName))
	if err == nil {
		err = json.Unmarshal(data, &run)
	}
	switch {
	case run.Version > version:
		return run, fmt.Errorf("the run in %s was recorded by a newer glovebox; use that one", dir)
	case err != nil:
		return run, fmt.Errorf("the run in %s is damaged (%w); name another, or remove that folder", dir, err)
	}
	return run, nil
}

// Runs yields the runs that have ended, the last first. One that cannot be read is an error in its place.
func (j Journal) Runs(files policy.Files) iter.Seq2[Run, error] {
	return func(yield func(Run, error) bool) {
		j.recover(files)
		shelf, err := j.shelf()
		if err != nil {
			yield(Run{}, err)
		}
		for _, each := range shelf {
			// Another process may have pruned it meanwhile.
			if run, err := load(each.dir); !errors.Is(err, fs.ErrNotExist) && !yield(run, err) {
				return
			}
		}
	}
}

// Find returns the run that has an id.
func (j Journal) Find(id string, files policy.Files) (Run, error) {
	j.recover(files)
	// In this order, a run that ends meanwhile is seen in one place or the other.
	running, _ := os.ReadDir(filepath.Join(j.dir, openFolderName))
	shelf, err := j.shelf()
	if err != nil {
		return Run{}, err
	}
	for _, each := range shelf {
		if strings.EqualFold(each.id, id) {
			return load(each.dir)
		}
	}
	if slices.ContainsFunc(running, func(each fs.DirEntry) bool { return strings.EqualFold(each.Name(), id) }) {
		return Run{}, &Conflict{Running: id}
	}
	return Run{}, fmt.Errorf("%w for run %.40q: it changed nothing, was in another workspace, or has expired",
		ErrNoRun, id)
}
