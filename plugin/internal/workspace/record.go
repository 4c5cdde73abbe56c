package workspace

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
)

// maxRecorded bounds each list of a record that a program can add to.
const maxRecorded = 1024

// A record is what must be remembered of a workspace from one run to the next, since a program could change whatever
// else would tell. It lies in the state folder, and holds no secret.
type record struct {
	// Secrets are the files that have been seen to hold the user's secrets.
	Secrets []string `json:",omitempty"`
	// Made has the digests of what runs wrote to such files themselves, and Writing those that they are writing now.
	Made    []string             `json:",omitempty"`
	Writing map[string]time.Time `json:",omitempty"`
	// Staged are such files that a run, and not the user, put in git's index.
	Staged []string `json:",omitempty"`
	// Stale has the protected files that a checkout could not change, each with the time that it then had.
	Stale map[string]time.Time `json:",omitempty"`
	// Repositories are the nested ones that scans have found, oldest first.
	Repositories []string `json:",omitempty"`
	// Referrers are those of git's files in which runs have named a path. Version counts the times that they have.
	Referrers []string `json:",omitempty"`
	Version   int      `json:",omitempty"`
}

func (v View) recordDir() string { return filepath.Join(v.workspace.StateDir, "guard", digest(v.Root)) }

func (v View) record() record {
	r := record{Writing: map[string]time.Time{}, Stale: map[string]time.Time{}}
	if data, err := os.ReadFile(filepath.Join(v.recordDir(), "record.json")); err == nil {
		_ = json.Unmarshal(data, &r) // With less in it, more files count as the user's secrets.
	}
	return r
}

// updateRecord is saveRecord for what a call can go on without.
func (v View) updateRecord(change func(*record)) {
	if err := v.saveRecord(func(r *record) error { change(r); return nil }); err != nil {
		slog.Warn("cannot remember what the workspace holds", "error", err)
	}
}

// saveRecord changes the record under a lock that every glovebox takes.
func (v View) saveRecord(change func(*record) error) error {
	unlock, err := v.lock("record.lock")
	if err != nil {
		return err
	}
	defer unlock()
	r := v.record()
	before, _ := json.Marshal(r)
	if err := change(&r); err != nil {
		return err
	}
	r.Made = r.Made[max(0, len(r.Made)-maxRecorded):]
	if after, _ := json.Marshal(r); !bytes.Equal(before, after) {
		return writeWhole(filepath.Join(v.recordDir(), "record.json"), after, 0o600)
	}
	return nil
}

// repositories adds to what a scan has found the repositories that earlier ones did, since a program can put one out of
// a scan's sight with chmod, or with thousands of other folders.
func (v View) repositories(r record, found []string) []string {
	seen := map[string]bool{}
	all := slices.DeleteFunc(slices.Concat(r.Repositories, found), func(dir string) bool {
		repeated := seen[dir]
		seen[dir] = true
		return repeated || hostpath.Missing(filepath.Join(dir, ".git")) && hostpath.Missing(filepath.Join(dir, "HEAD"))
	})
	if kept := all[:min(len(all), maxRecorded)]; !slices.Equal(kept, r.Repositories) {
		v.updateRecord(func(r *record) { r.Repositories = kept })
	}
	return all
}

// memory is the record's part in git's Guard.
type memory struct{ view View }

func (m memory) Referrers() ([]string, int) {
	r := m.view.record()
	return r.Referrers, r.Version
}

func (m memory) Remember(files []string) error {
	return m.view.saveRecord(func(r *record) error {
		r.Referrers = union(slices.DeleteFunc(r.Referrers, hostpath.Missing), files)
		r.Version++
		if len(r.Referrers) > maxRecorded {
			return fmt.Errorf("runs may leave %d worktrees, submodules and local clones; remove some", maxRecorded)
		}
		return nil
	})
}

func (v View) lock(name string) (unlock func(), err error) {
	if err := os.MkdirAll(v.recordDir(), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(v.recordDir(), name))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, 200*time.Microsecond); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// writeWhole writes a file of the state folder so that nobody sees half of it. Sandboxes that run as another user may
// have to read it, whatever the umask.
func writeWhole(path string, data []byte, mode os.FileMode) error {
	dir := filepath.Dir(path)
	err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755))
	if err != nil {
		return err
	}
	temporary := filepath.Join(dir, ownedname.New())
	defer os.Remove(temporary)
	if err := errors.Join(os.WriteFile(temporary, data, mode), os.Chmod(temporary, mode)); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// union returns the members of both lists, in order and each once.
func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}
