package journal

import (
	"bytes"
	"cmp"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
)

// chooseTimes gives each restored file the time that makes the next build right. Build tools compare times, so a source
// must look newer than what was built from its undone contents, and what was built must look as old as it was, or a
// source edited since would seem to be in it. Nothing records which is which, so this goes by evidence, best first:
//
//   - What git tracks is a source.
//   - Compiled code, and what lies in a cache or in .git, was built.
//   - If anything was written after the runs began, it may have been built from the file.
//   - If the last thing written came between the file's old time and the runs, they may have built the file from that.
func (p *plan) chooseTimes(placed []*node) {
	started := p.started.UnixNano()
	newest := sync.OnceValue(func() int64 { return p.newestOther(started) })
	staged := map[string]map[string]git.Entry{}
	var sources []*node
	for _, n := range placed {
		if n.Type != file || !n.restored || !n.changes() && n.path == n.origin {
			continue
		}
		tracked := p.isTracked(n, staged)
		if !tracked && p.wasBuilt(n) {
			continue
		}
		if tracked && !n.deleted || newest() > started || !n.deleted && newest() <= n.Modified {
			sources = append(sources, n)
		}
	}
	// They keep their order, since some may have been built from others.
	slices.SortStableFunc(sources, func(a, b *node) int { return cmp.Compare(a.Modified, b.Modified) })
	now := time.Now().UnixNano()
	for i, n := range sources {
		if i > 0 && n.Modified > sources[i-1].was {
			now++
		}
		n.was, n.Modified = n.Modified, now
	}
}

// refreshReplaced counts the files of a moved folder as restored if the folder takes the place of another.
func (p *plan) refreshReplaced(placed []*node) {
	var refresh func(dir *node)
	refresh = func(dir *node) {
		names, _ := p.namesIn(dir)
		for _, base := range names {
			if n := p.child(dir, base); n != nil {
				if n.restored, n.deleted = true, false; n.Type == folder {
					refresh(n)
				}
			}
		}
	}
	for _, n := range placed {
		if n.Type == folder && n.moves() && p.tree.stat(n.path).Type == folder {
			refresh(n)
		}
	}
}

// newestOther returns the time of the newest file that the plan leaves alone, or any time past enough.
func (p *plan) newestOther(enough int64) (newest int64) {
	planned := map[string]bool{}
	for _, n := range p.found {
		planned[n.origin] = n.path == "" || n.restored
	}
	for _, root := range p.tree.roots {
		_ = p.tree.walk(root, func(path string) bool {
			if base := filepath.Base(path); newest > enough || base == ".git" || base == "__pycache__" {
				return false
			}
			if present := p.tree.stat(path); present.Type == file && !planned[path] {
				newest = max(newest, present.Modified)
			}
			return true
		})
	}
	return newest
}

// isTracked reports whether the nearest repository stages a file. staged remembers each one's paths.
func (p *plan) isTracked(n *node, staged map[string]map[string]git.Entry) bool {
	for dir := n.parent; dir.path != ""; dir = dir.parent {
		index := p.child(p.child(dir, ".git"), "index")
		if index == nil {
			continue
		}
		if _, known := staged[dir.path]; !known {
			data, _ := p.read(index)
			staged[dir.path] = git.ParseIndex(data, func([]byte) bool { return true })
		}
		_, tracked := staged[dir.path][filepath.ToSlash(n.path[len(dir.path)+1:])]
		return tracked
	}
	return false
}

// compiled holds the first bytes of ELF, Mach-O, ar, Java, WebAssembly and LLVM files.
var compiled = []string{"\x7fELF", "\xcf\xfa\xed\xfe", "!<ar", "\xca\xfe\xba\xbe", "\x00asm", "BC\xc0\xde"}

func (p *plan) wasBuilt(n *node) bool {
	if _, inGit := gitPath(n.path); inGit || Bytecode(n.path) {
		return true
	}
	for dir := n.parent; dir.path != ""; dir = dir.parent {
		if p.child(dir, "CACHEDIR.TAG") != nil {
			return true
		}
	}
	f, err := p.openBase(n)
	if err != nil {
		return false
	}
	defer f.Close()
	var first [4]byte
	_, _ = io.ReadFull(f, first[:])
	return slices.ContainsFunc(compiled, func(magic string) bool { return bytes.Equal(first[:], []byte(magic)) })
}

// openBase opens a file's contents as they are before its patches.
func (p *plan) openBase(n *node) (*os.File, error) {
	if n.base != "" {
		return os.Open(n.base)
	}
	return p.tree.openFile(n.origin, os.O_RDONLY)
}
