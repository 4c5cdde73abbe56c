package policy

import (
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestFiles(t *testing.T) {
	f := Files{Mode: WorkspaceWrite, Write: []string{"/w", "/w/ro/rw"},
		Read:   []string{"/r", "/w/ro", "/w/state/outputs"},
		Hidden: []string{"/w/.env"}, Private: []string{"/w/state"}}
	for path, want := range map[string]string{
		"/w": "rw", "/w/a": "rw", "/wx": "", "/": "", "/r/a": "r", "/w/ro/a": "r", "/w/ro/rw/a": "rw", "/w/.env": "",
		"/w/.env2":   "rw",
		"/w/state/a": "", "/w/state/outputs/a": "r", "/w/.git/index": "rw", "/w/..a": "rw",
	} {
		read, write := f.CheckRead(path), f.CheckWrite(path)
		if read.Allowed != (want != "") || write.Allowed != (want == "rw") {
			t.Errorf("%s: read %+v, write %+v; want %q", path, read, write, want)
		}
	}
}

func TestFilesProperties(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	path := func() string {
		parts := []string{"/"}
		for range 1 + random.IntN(3) {
			parts = append(parts, []string{"a", "ab", "..a"}[random.IntN(3)])
		}
		return filepath.Join(parts...)
	}
	paths := func() []string { return []string{path(), path()}[random.IntN(3):] }
	under := func(roots []string, p string) bool {
		return slices.ContainsFunc(roots,
			func(root string) bool { return p == root || strings.HasPrefix(p, root+string(filepath.Separator)) })
	}
	writes := 0
	for range 20000 {
		f := Files{Mode: modes[random.IntN(2)], Write: paths(), Read: paths(), Hidden: paths(), Private: paths()}
		p := path()
		read, write := f.CheckRead(p), f.CheckWrite(p)
		switch {
		case read.Allowed && (under(f.Hidden, p) || !under(f.Read, p) && !under(f.Write, p)):
			t.Fatalf("%s can be read under %+v", p, f)
		case write.Allowed && (!read.Allowed || f.Mode == ReadOnly || !under(f.Write, p)):
			t.Fatalf("%s can be written under %+v", p, f)
		case read.Allowed != (read.Reason == "") || write.Allowed != (write.Reason == ""):
			t.Fatalf("%s under %+v: %+v and %+v", p, f, read, write)
		case write.Allowed:
			writes++
		}
	}
	if writes < 100 {
		t.Errorf("only %d paths were writable", writes)
	}
}

func TestEscalationIsWiderAndUnderTheCeiling(t *testing.T) {
	for ceiling, top := range map[Mode]int{"": 2, ReadOnly: 0, WorkspaceWrite: 1, DangerFullAccess: 2} {
		for i, from := range modes {
			for j, to := range modes {
				if got := (Policy{MaxMode: ceiling}).CheckEscalation(from, to); got.Allowed != (i < j && j <= top) {
					t.Errorf("%s to %s under %q: %+v", from, to, ceiling, got)
				}
			}
		}
	}
}
