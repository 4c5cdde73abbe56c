package journal

import (
	"os"
	"path/filepath"
	"time"

	"github.com/glovebox-sh/glovebox/policy"
)

// A plan is the tree as an undo will leave it. It starts as the disk, which it reads only where it has to, and runs are
// taken back in it one by one. Making one changes nothing.
type plan struct {
	tree    *tree
	history *History
	// above holds, for each outermost writable path, the folder that it is in.
	above map[string]*node
	// found holds the nodes that are on the disk.
	found []*node
	// retimed leads from each size and time that some contents have had towards one that stands for them all.
	retimed map[stamp]stamp
	// unhidden is the policy without what it hides. A run can make a file whose name a pattern then hides, and that may
	// be removed again, but nothing hidden is written or moved.
	unhidden policy.Files
	// started is when the earliest of the runs began.
	started time.Time

	// restaged holds the git indexes that get other entries, and when the earliest of the runs wrote each.
	restaged map[string]int64

	// rewound holds the ids of the runs so far, and otherWork what others have done since each began.
	rewound   map[string]bool
	otherWork map[string]otherWork

	conflicts []string
	// busy holds the files that a program has open for writing.
	busy []string
	// lost holds the paths of which the journal has no sound copy.
	lost []string
	// occupied holds the run's folders that stay, because later work is in them.
	occupied []string
	// keptObjects holds the git folders in which the run's objects stay.
	keptObjects []string
}

// A stamp identifies the contents of a file that has no digest.
type stamp struct{ size, modified int64 }

// A node is a file, folder or link of a plan.
type node struct {
	state
	// children has nil for a name that is known to be free.
	children map[string]*node

	// origin is where it is on the disk, in the folder home, and present is its state there. A new node has none.
	origin  string
	home    *node
	present state
	// Its contents are those of the copy base, or else of origin, with some patches applied in order.
	base    string
	patches []patch

	// restored says that it differs from what the run left at its path, and deleted that the run left nothing there.
	restored, deleted bool
	// mayBeOpen says that it may be written though a program has it open.
	mayBeOpen bool
	// was is the time that its contents had, if it gets a new one.
	was int64

	// path is where it ends up, if anywhere, and parent the folder that it is in there. See place.
	path   string
	parent *node
}

// A patch puts back some spans of a file, and its size.
type patch struct {
	copy  string
	spans []span
	size  int64
}

func newPlan(h *History) *plan {
	p := &plan{
		tree: &tree{roots: h.files.Write, lends: toRead}, history: h, above: map[string]*node{}, unhidden: h.files,
		restaged: map[string]int64{}, rewound: map[string]bool{}, otherWork: map[string]otherWork{},
	}
	p.unhidden.Hidden = nil
	return p
}

// child returns what has a name in a folder, or nil.
func (p *plan) child(dir *node, base string) *node {
	if dir == nil || dir.Type != folder {
		return nil
	}
	child, known := dir.children[base]
	if !known && dir.origin != "" {
		path := join(dir.origin, base)
		if present := p.tree.stat(path); present.Type != absent {
			child = &node{state: present, origin: path, home: dir, present: present}
			p.found = append(p.found, child)
		}
		dir.put(base, child)
	}
	return child
}

func (n *node) put(base string, child *node) {
	if n.children == nil {
		n.children = map[string]*node{}
	}
	n.children[base] = child
}

// locate returns the folder in which a path lies, and its name there. The folder is nil if there is none.
func (p *plan) locate(path string) (dir *node, base string) {
	top := topOf(p.tree.roots, path)
	if top == "" {
		return nil, ""
	}
	if p.above[top] == nil {
		p.above[top] = &node{state: state{Type: folder}, origin: filepath.Dir(top)}
	}
	dir, base = p.above[top], filepath.Base(top)
	for _, next := range below(top, path) {
		dir, base = p.child(dir, base), next
	}
	if dir == nil || dir.Type != folder {
		return nil, ""
	}
	return dir, base
}

func (p *plan) lookup(path string) *node { return p.child(p.locate(path)) }

// namesIn lists a folder.
func (p *plan) namesIn(dir *node) (names []string, err error) {
	for base, child := range dir.children {
		if child != nil {
			names = append(names, base)
		}
	}
	if dir.origin == "" {
		return names, nil
	}
	onDisk, err := p.tree.names(dir.origin)
	for _, base := range onDisk {
		if _, known := dir.children[base]; !known {
			names = append(names, base)
		}
	}
	return names, err
}

// read returns the contents of a small file.
func (p *plan) read(n *node) ([]byte, error) {
	switch {
	case n.Size > maxDigested || len(n.patches) > 0:
		return nil, errTooLarge
	case n.base != "":
		return os.ReadFile(n.base)
	}
	return p.tree.read(n.origin, n.Size)
}

// matches reports whether a node, which may be nil, can give way to a state with nobody's work lost.
func (p *plan) matches(n *node, path string, s state) bool {
	if n == nil {
		return s.Type == absent
	}
	if n.Type == file && n.SHA256 == "" && s.SHA256 != "" {
		if data, err := p.read(n); err == nil {
			n.addDigests(path, data)
		}
	}
	if n.equivalent(s) || n.Type == folder && s.Type == folder && n.Mode == s.Mode {
		return true
	}
	if n.Type != file || s.Type != file || n.Mode != s.Mode || n.Size != s.Size || s.SHA256 != "" {
		return false
	}
	return p.isRetimed(n.state, s)
}

// isRetimed reports whether a file differs from a state only by times that runs and undos are known to have set.
func (p *plan) isRetimed(a, b state) bool {
	find := func(s stamp) stamp {
		for next, found := p.retimed[s]; found; next, found = p.retimed[s] {
			s = next
		}
		return s
	}
	if a.Modified != b.Modified && p.retimed == nil {
		p.retimed = map[stamp]stamp{}
		for _, run := range p.history.loaded {
			for _, e := range run.Entries {
				was := e.After.Was
				if e.Intact {
					was = e.Before.Modified
				} else if was == 0 {
					continue
				}
				if from, to := find(stamp{e.After.Size, e.After.Modified}), find(stamp{e.After.Size, was}); from != to {
					p.retimed[from] = to
				}
			}
		}
	}
	return find(stamp{a.Size, a.Modified}) == find(stamp{b.Size, b.Modified})
}

// place gives each node the path at which it ends up, and returns those that have one, each folder before its contents.
func (p *plan) place() (placed []*node) {
	var visit func(dir *node, path string)
	visit = func(dir *node, path string) {
		for _, base := range sortedKeys(dir.children) {
			if n := dir.children[base]; n != nil {
				n.path, n.parent = join(path, base), dir
				placed = append(placed, n)
				visit(n, n.path)
			}
		}
	}
	for _, top := range sortedKeys(p.above) {
		visit(p.above[top], p.above[top].origin)
	}
	return placed
}

// moves reports whether a node on the disk must be renamed, and does not just go along with its folder.
func (n *node) moves() bool {
	return n.origin != "" && n.path != "" && (n.parent != n.home || filepath.Base(n.path) != filepath.Base(n.origin))
}

// rewritten reports whether a file gets other contents.
func (n *node) rewritten() bool { return n.base != "" || len(n.patches) > 0 }

// hasNewAttributes reports whether a node on the disk gets another mode, owner or time.
func (n *node) hasNewAttributes() bool {
	return n.Mode != n.present.Mode || n.UID != n.present.UID || n.GID != n.present.GID ||
		n.Modified != n.present.Modified
}

// changes reports whether the undo does anything to a node that has been placed.
func (n *node) changes() bool {
	return n.origin == "" || n.moves() || n.rewritten() || n.hasNewAttributes()
}
