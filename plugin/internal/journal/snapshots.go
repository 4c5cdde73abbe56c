package journal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// shrink cuts the copy of a large file down to the blocks that changed. If the file is still open, the whole copy is
// brought up to date and becomes a snapshot, so that the next run or step need not make another.
func (s *step) shrink(e *entry) {
	large, idle := min(e.Before.Size, e.After.Size) > maxDigested, e.Open && e.Intact
	if e.Before.Type != file || e.After.Type != file || e.Copy == 0 || !large && !idle {
		return
	}
	live, err := s.tree.openFile(e.finalPath(), os.O_RDONLY)
	if err != nil {
		return
	}
	defer live.Close()
	if e.Open {
		writeBack(live)
	}
	// A copy that was linked, or that several names share, is not ours to change.
	flag, own := os.O_RDONLY, e.Before.sameFile(e.After) && e.Before.Links <= 1
	if own {
		flag = os.O_RDWR
	}
	kept, err := os.OpenFile(copyPath(s.store.dir, e.Copy), flag, 0)
	if err != nil {
		return
	}
	defer kept.Close()
	changed, err := differences(kept, live, max(e.Before.Size, e.After.Size))
	if err != nil || !s.tree.stat(e.finalPath()).untouchedSince(e.After) {
		return
	}
	e.Intact = len(changed) == 0 && e.Before.Size == e.After.Size
	var size int64
	for _, each := range changed {
		size += each.To - each.From
	}
	if !own || size > e.Before.allocated/2 {
		return
	}
	whole := e.Copy
	if e.Copy = 0; !e.Intact {
		// The first span is there so that a file which only grew or shrank by zeros has a patch too.
		patch := append([]span{{}}, changed...)
		if e.Copy, err = s.store.write(context.Background(), kept, patch, e.Before.Size); err != nil {
			e.Copy = whole
			return
		}
		e.Patch = patch
	}
	if e.Open {
		s.store.snapshots = append(s.store.snapshots, snapshot{whole, e.finalPath(), e.After, changed})
	}
}

// A snapshot is a whole copy of a file that is still open, such as an interpreter's database. It is named after the
// file's state, so whoever finds it under that name knows that it is up to date.
type snapshot struct {
	number int
	path   string
	state  state
	// stale is where the copy still has the earlier contents.
	stale []span
}

func (j Journal) snapshotPath(of state) string {
	return filepath.Join(j.dir, snapshotFolderName, fmt.Sprintf("%d-%d-%d-%d", of.Device, of.Inode, of.Size, of.ctime))
}

// hasSnapshot also renews the snapshot's time, which keeps it from being pruned.
func (j Journal) hasSnapshot(of state) bool {
	return j.dir != "" && os.Chtimes(j.snapshotPath(of), time.Time{}, time.Now()) == nil
}

// takeSnapshot returns 0 if there is none.
func (s *store) takeSnapshot(of state) int { return s.take(s.journal.snapshotPath(of), of) }

// leaveSnapshots brings the snapshots up to date. That must wait until no recovery could need them as they were.
func (s *store) leaveSnapshots() {
	t := &tree{roots: s.roots}
	defer t.close()
	for _, each := range s.snapshots {
		live, liveErr := t.openFile(each.path, os.O_RDONLY)
		kept, err := os.OpenFile(copyPath(s.dir, each.number), os.O_WRONLY, 0)
		if err = errors.Join(err, liveErr); err == nil {
			err = copySpans(context.Background(), kept, live, each.stale, each.state.Size)
		}
		if errors.Join(err, kept.Close(), live.Close()) != nil || !t.stat(each.path).untouchedSince(each.state) {
			continue
		}
		dir := filepath.Join(s.journal.dir, snapshotFolderName)
		outdated, _ := filepath.Glob(filepath.Join(dir, fmt.Sprintf("%d-%d-*", each.state.Device, each.state.Inode)))
		for _, path := range outdated {
			_ = os.Remove(path)
		}
		_ = os.MkdirAll(dir, 0o700)
		_ = os.Rename(kept.Name(), s.journal.snapshotPath(each.state))
	}
	s.snapshots = nil
}
