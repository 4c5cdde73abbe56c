package journal

import (
	"cmp"
	"path/filepath"
	"strings"
)

// Some files mean something only together with others. Later work on those others is a conflict too, though the run
// never touched them.

// laterThan reports whether a node is someone's work from after a time, which the plan leaves as it is.
func (n *node) laterThan(time int64) bool {
	return n != nil && n.origin != "" && !n.rewritten() && !n.restored && n.Modified > time
}

// checkCompanions looks at what goes with a file that the plan replaces or removes.
func (p *plan) checkCompanions(n *node) {
	var companions []string
	path, since := cmp.Or(n.path, n.origin), p.started.UnixNano()
	// SQLite and DuckDB replay a log into whatever database they find beside it.
	for _, suffix := range []string{"-wal", "-journal", ".wal"} {
		companions = append(companions, path+suffix)
		if database, isLog := strings.CutSuffix(path, suffix); isLog {
			companions = append(companions, database)
		}
	}
	if since, restaged := p.restaged[path]; restaged {
		// With the index from before a commit, the next commit would revert that one.
		repository := filepath.Dir(path)
		companions = nil
		for _, relative := range []string{"HEAD", "logs/HEAD", "reftable/tables.list", p.branchOf(repository)} {
			companions = append(companions, filepath.Join(repository, relative))
		}
		p.checkUnchanged(companions, since)
		return
	}
	p.checkUnchanged(companions, since)
}

func (p *plan) checkUnchanged(paths []string, since int64) {
	for _, companion := range paths {
		if n := p.lookup(companion); n.laterThan(since) && n.Type == file && n.Size > 0 {
			p.conflicts = append(p.conflicts, companion)
		}
	}
}
