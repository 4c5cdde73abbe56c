package journal

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// A slot is one name in one folder. Slots form a tree of the paths that a step has touched, as they are now. A rename
// swaps two of them, with all that is below, so it takes the same time whatever a folder holds.
type slot struct {
	parent   *slot
	base     string
	children map[string]*slot
	// origin is the slot's path when the step began.
	origin string
	// The record is nil for a folder that is only on the way to others.
	*record
}

// A record is what a step knows of a slot.
type record struct {
	Before    state `json:"before,omitzero"`
	After     state `json:"after,omitzero"`
	Copy      int   `json:"copy,omitempty"`
	Shared    bool  `json:"shared,omitempty"`
	Overtaken bool  `json:"overtaken,omitempty"`
	// Settled says that After is as the run left it. Otherwise the run is still changing it.
	Settled bool `json:"settled,omitempty"`
	// Unread says that the run has had no way to change or remove the file's contents, so they need no copy.
	Unread bool `json:"unread,omitempty"`
	// Held says that the file was open when the step began.
	Held bool `json:"held,omitempty"`

	// opens counts how often the run has opened the file for writing since it was last closed.
	opens int
	watch *watch
	// seen is the open file as it was at the last tick.
	seen inode
	// inSnapshot says that the copy is still a snapshot, and not the step's own.
	inSnapshot bool
}

func (s *slot) path() string {
	if s.parent == nil {
		return s.base
	}
	return join(s.parent.path(), s.base)
}

// join is filepath.Join for a clean folder and one name.
func join(dir, base string) string {
	return strings.TrimSuffix(dir, string(filepath.Separator)) + string(filepath.Separator) + base
}

func (s *slot) child(base string) *slot {
	child := s.children[base]
	if child == nil {
		if s.children == nil {
			s.children = map[string]*slot{}
		}
		origin := join(s.origin, base)
		child = &slot{parent: s, base: origin[len(origin)-len(base):], origin: origin}
		s.children[child.base] = child
	}
	return child
}

// swap lets two slots change places. Neither may lie below the other.
func swap(a, b *slot) {
	a.parent.children[a.base], b.parent.children[b.base] = b, a
	a.parent, b.parent, a.base, b.base = b.parent, a.parent, b.base, a.base
}

// A slotTree has a top slot for each outermost writable path.
type slotTree struct {
	roots []string
	tops  map[string]*slot
}

// below returns the names that lead from top down to path.
func below(top, path string) []string {
	return strings.FieldsFunc(path[len(top):], func(r rune) bool { return r == filepath.Separator })
}

// slotAt returns the slot of a path in one of the roots.
func (f *slotTree) slotAt(path string) *slot {
	top := topOf(f.roots, path)
	if f.tops[top] == nil {
		f.tops[top] = &slot{base: top, origin: top}
	}
	s := f.tops[top]
	for _, base := range below(top, path) {
		s = s.child(base)
	}
	return s
}

// find returns the slot of a path that has been recorded, or nil.
func (f *slotTree) find(path string) *slot {
	top := topOf(f.roots, path)
	s := f.tops[top]
	for _, base := range below(top, path) {
		if s != nil {
			s = s.children[base]
		}
	}
	if s == nil || s.record == nil {
		return nil
	}
	return s
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func sortedSet(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }
