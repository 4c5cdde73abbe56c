package packages

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func (c Cache) add(t *testing.T, key string, idle time.Duration) {
	t.Helper()
	err := c.Ensure(t.Context(), key, func() {}, func(string) error { return nil })
	used := time.Now().Add(-idle)
	if err := errors.Join(err, os.Chtimes(filepath.Join(c.Dir, key), used, used)); err != nil {
		t.Fatal(err)
	}
}

func names(dir string) (all string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		all += entry.Name() + " "
	}
	return all
}

func TestOneOfManyFillsAnEntry(t *testing.T) {
	c := NewCache(t.TempDir())
	var fills atomic.Int32
	var all, waiting sync.WaitGroup
	waiting.Add(7)
	for range 8 {
		all.Go(func() {
			err := c.Ensure(t.Context(), "key", waiting.Done, func(dir string) error {
				fills.Add(1)
				waiting.Wait()
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o644)
			})
			if err != nil || names(c.Path("key")) != "whole " {
				t.Errorf("%v: %s", err, names(c.Path("key")))
			}
		})
	}
	if all.Wait(); fills.Load() != 1 || names(c.Work) != "" {
		t.Errorf("%d fills left %s", fills.Load(), names(c.Work))
	}
}

func TestDamageIsMended(t *testing.T) {
	c := NewCache(t.TempDir())
	failed := errors.New("failed")
	err := c.Ensure(t.Context(), "key", nil, func(dir string) error {
		closed := filepath.Join(dir, "closed")
		return errors.Join(failed, os.MkdirAll(filepath.Join(closed, "inner"), 0o700), os.Chmod(closed, 0))
	})
	if left := names(c.Dir) + names(c.Work); !errors.Is(err, failed) || left != "" {
		t.Fatalf("%v left %s", err, left)
	}

	// A killed installation has left its lock's file, and an entry has lost its files.
	err = os.WriteFile(filepath.Join(c.Work, "key"), nil, 0o600)
	if err := errors.Join(err, os.MkdirAll(filepath.Join(c.Dir, "key", "rest"), 0o700)); err != nil {
		t.Fatal(err)
	}
	if c.add(t, "key", 0); names(filepath.Join(c.Dir, "key")) != "files size " {
		t.Errorf("the entry has %s", names(filepath.Join(c.Dir, "key")))
	}
}

func TestPrune(t *testing.T) {
	c := NewCache(t.TempDir())
	// A job that began long ago still uses this entry.
	release, err := c.Hold("held")
	if err != nil {
		t.Fatal(err)
	}
	c.add(t, "held", 2*maxIdle)
	c.add(t, "expired", maxIdle+time.Hour)
	c.add(t, "older", 3*time.Hour)
	c.add(t, "newer", 2*time.Hour)
	c.add(t, "reused", 4*time.Hour)
	c.Use("reused")
	for _, step := range []struct {
		room int64
		want string
	}{{4, "held newer older reused "}, {3, "held newer reused "}, {0, "held "}} {
		if err := c.prune(step.room * minEntry); names(c.Dir) != step.want || (err != nil) != (step.room == 0) {
			t.Errorf("with room for %d: %s, %v", step.room, names(c.Dir), err)
		}
	}
	if release() != nil || c.prune(quota) != nil || names(c.Dir) != "" {
		t.Errorf("once released, there is still %s", names(c.Dir))
	}
}
