package cgroup

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// These trees stand in for cgroupfs: they test what we write, not what the kernel does with it.
func TestPlace(t *testing.T) {
	self := strconv.Itoa(os.Getpid())
	for name, c := range map[string]struct {
		inSlice, inUnit string
		delegated       bool
		moves           bool
	}{
		"alone in a delegated unit":  {inUnit: self, delegated: true, moves: true},
		"alone, with nowhere else":   {inSlice: "1", inUnit: self, moves: true},
		"alone in an ordinary unit":  {inUnit: self},
		"sharing a delegated unit":   {inUnit: self + "\n1", delegated: true},
		"sharing, with nowhere else": {inSlice: "1", inUnit: self + "\n1"},
	} {
		t.Run(name, func(t *testing.T) {
			slice := fake(t, t.TempDir(), c.inSlice)
			unit := fake(t, filepath.Join(slice, "unit"), c.inUnit)
			below := fake(t, filepath.Join(unit, leaf), "")
			if c.delegated {
				if err := unix.Setxattr(unit, "user.delegate", []byte("1"), 0); err != nil {
					t.Skip("the temporary folder has no extended attributes:", err)
				}
			}
			dir, _ := Place(unit, slice)
			if moved := Read(below, "cgroup.procs") == self; moved != c.moves {
				t.Fatalf("moved: %v", moved)
			}
			want := slice
			if c.moves {
				fake(t, unit, "") // as the kernel would have it
				want = unit
				dir, _ = Place(below, unit)
			} else if c.inSlice != "" {
				want = ""
			}
			if dir != want {
				t.Errorf("got %q, want %q", dir, want)
			}
			for _, d := range []string{slice, unit} {
				asked := Read(d, "cgroup.subtree_control")
				if d == want && asked != "+cpu" || Read(d, "cgroup.procs") != "" && asked != "" {
					t.Errorf("%s was asked for %q", d, asked)
				}
			}
		})
	}
}

func fake(t *testing.T, dir, procs string) string {
	t.Helper()
	if err := os.MkdirAll(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	files := map[string]string{"type": "domain", "controllers": "cpu io", "subtree_control": "", "procs": procs}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, "cgroup."+name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
