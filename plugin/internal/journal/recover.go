package journal

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// recover files the runs whose glovebox was killed. A run that is alive holds its lock.
func (j Journal) recover(files policy.Files) {
	open, _ := os.ReadDir(filepath.Join(j.dir, openFolderName))
	for _, each := range open {
		dir := filepath.Join(j.dir, openFolderName, each.Name())
		if hostpath.Exists(filepath.Join(dir, runName)) {
			if run, err := load(dir); err == nil {
				_, _ = j.shelve(dir, &run)
			}
			continue
		}
		// A run takes its lock before it makes its log.
		if !hostpath.Exists(filepath.Join(dir, logName)) {
			continue
		}
		lock := flock.New(filepath.Join(dir, lockName))
		if locked, _ := lock.TryLock(); locked {
			if !hostpath.Exists(filepath.Join(dir, runName)) {
				j.replay(&store{journal: j, opened: true, dir: dir, lock: lock}, files)
			}
			_ = lock.Unlock()
		}
	}
}

// replay finishes a run from its log. The last line may be cut short: the change that it announced never happened.
func (j Journal) replay(s *store, files policy.Files) {
	log, err := os.Open(filepath.Join(s.dir, logName))
	if err != nil {
		return
	}
	info, err := log.Stat()
	var lines []logLine
	for decoder := json.NewDecoder(log); err == nil; {
		var line logLine
		if err = decoder.Decode(&line); err == nil {
			lines = append(lines, line)
		}
	}
	_ = log.Close()
	if info != nil && info.Size() == 0 {
		// The disk was too full for a first line, so nothing was kept, and the run's result has said so.
		_ = os.RemoveAll(s.dir)
	}
	if len(lines) == 0 || lines[0].Run == nil || lines[0].Run.Version != version {
		return
	}

	// The run's paths were judged when they were recorded. Of today's policy, only what is out of sight counts.
	files = policy.Files{Mode: policy.WorkspaceWrite, Hidden: files.Hidden, Private: files.Private}
	for _, root := range lines[0].Roots {
		files.Write = append(files.Write, string(root))
	}
	r := j.Begin(Header{}, files)
	r.run, r.store = *lines[0].Run, s
	r.run.Interrupted, r.run.Ended = true, info.ModTime().UTC()
	deadline := r.run.Ended.Add(heartbeat + j.linger)
	if r.run.Undoes == "" {
		time.Sleep(min(time.Until(deadline), j.linger))
	}

	for _, line := range lines {
		if line.Entry != nil {
			r.entries[string(line.Entry.Path)] = line.Entry
		} else if line.Whole != "" {
			r.whole[string(line.Whole)] = true
		} else if line.Filling != "" {
			r.filling[string(line.Filling)] = line.Names
		}
	}
	r.cut = true
	r.compare(deadline)
	s.file(&r.run)
}
