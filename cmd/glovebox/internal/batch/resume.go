package batch

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// A resumeState holds the answers that a resumed batch found in its output. New answers are appended, so a crash loses
// nothing, and those that they replace are removed at the end.
type resumeState struct {
	size       int64
	hasResults bool

	mu sync.Mutex
	// unclaimed has the answers that no line has taken for its own. An id that is there twice answers two lines.
	unclaimed map[idDigest][]stored
	// seen has the ids that the input has named.
	seen     map[idDigest]bool
	replaced []span
}

// An idDigest stands for an id, which may be long.
type idDigest [sha256.Size]byte

type stored struct {
	span
	digest  string
	isError bool
}

// readResumeState leaves file ready for more to be appended. A last line that was cut short is removed.
func readResumeState(file *os.File) (*resumeState, error) {
	r := &resumeState{unclaimed: map[idDigest][]stored{}, seen: map[idDigest]bool{}}
	end, err := scan(file, file.Name(), func(a answer, at span) {
		id := digestOfID(a.ID)
		r.unclaimed[id] = append(r.unclaimed[id], stored{at, a.Digest, a.Error != nil})
		r.hasResults = r.hasResults || a.Error == nil
	})
	if errors.Is(err, errTruncated) {
		err = file.Truncate(end)
	}
	if err != nil {
		return nil, err
	}
	if r.size, err = file.Seek(end, io.SeekStart); err != nil || end == 0 {
		return r, err
	}
	last := []byte{0}
	if _, err = file.ReadAt(last, end-1); err == nil && last[0] != '\n' {
		_, err = file.WriteString("\n")
	}
	return r, err
}

// claim reports whether a line, as it is now, has a result already.
func (r *resumeState) claim(l line) bool {
	if l.err != nil {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id := digestOfID(l.ID)
	// An older file has no digests, so its results are taken on trust.
	i := slices.IndexFunc(r.unclaimed[id], func(s stored) bool {
		return !s.isError && (s.digest == l.digest || s.digest == "")
	})
	if i >= 0 {
		r.seen[id], r.unclaimed[id] = true, slices.Delete(r.unclaimed[id], i, i+1)
	}
	return i >= 0
}

// supersede drops the answer, if there is one, that a new one with this id takes the place of. r may be nil.
func (r *resumeState) supersede(rawID json.RawMessage) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	id := digestOfID(rawID)
	old := r.unclaimed[id]
	// Of several results, a later line may yet claim any, so those wait for the end of the input.
	i := slices.IndexFunc(old, func(s stored) bool { return s.isError || len(old) == 1 && !r.seen[id] })
	if i >= 0 {
		r.replaced, r.unclaimed[id] = append(r.replaced, old[i].span), slices.Delete(old, i, i+1)
	}
	r.seen[id] = true
}

// dropStale is for when every line has its answer: any other with one of their ids is out of date. r may be nil.
func (r *resumeState) dropStale() {
	if r == nil {
		return
	}
	for id := range r.seen {
		for _, old := range r.unclaimed[id] {
			r.replaced = append(r.replaced, old.span)
		}
	}
}

// finish reports the earlier answers that stand, rewrites the file without the others, and closes it.
func (r *resumeState) finish(file *os.File, report func(Outcome)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	gone := map[int64]bool{}
	for _, at := range r.replaced {
		gone[at.offset] = true
	}
	var kept []io.Reader
	var from int64
	_, err := scan(io.NewSectionReader(file, 0, r.size), file.Name(), func(a answer, at span) {
		if gone[at.offset] {
			kept = append(kept, io.NewSectionReader(file, from, at.offset-from))
			from = at.offset + at.size
		} else {
			report(a.outcome())
		}
	})
	if err != nil || len(gone) == 0 {
		return errors.Join(err, file.Close())
	}
	return rewrite(file, io.MultiReader(append(kept, io.NewSectionReader(file, from, math.MaxInt64-from))...))
}

// rewrite gives file's name to a new one with this content, all or nothing, and closes file.
func rewrite(file *os.File, content io.Reader) error {
	path, pathErr := filepath.EvalSymlinks(file.Name())
	info, statErr := file.Stat()
	if err := errors.Join(pathErr, statErr); err != nil {
		return err
	}
	next, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".")
	if err != nil {
		return err
	}
	defer discard(next)
	_, err = io.Copy(next, content)
	if err = errors.Join(err, next.Chmod(info.Mode()), next.Sync(), next.Close()); err != nil {
		return err
	}
	return replace(file, next.Name(), path)
}

func hasID(id json.RawMessage) bool { return len(id) > 0 && string(id) != "null" }

func digestOfID(id json.RawMessage) idDigest {
	var compact bytes.Buffer
	if hasID(id) {
		_ = json.Compact(&compact, id) // It came from a decoder.
	}
	return sha256.Sum256(compact.Bytes())
}
