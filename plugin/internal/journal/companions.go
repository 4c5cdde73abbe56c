package journal

import (
	"cmp"
	"path/filepath"
	"strings"
)

// Some files mean something only together with others. Later work on those others is a conflict too, though the run
// never touched them.

// isLaterWork reports whether a node is someone's work from after a time, which the plan leaves as it is.
func (n *node) isLaterWork(time int64) bool {
	return n != nil && n.origin != "" && !n.rewritten() && !n.restored && n.Modified > time
}

// checkCompanions looks at what goes with a file that the plan replaces or removes.
func (p *plan) checkCompanions(n *node) {
	path := cmp.Or(n.path, n.origin)
	var companions []string
	since, restaged := p.restaged[path]
	if repository := filepath.Dir(path); restaged {
		// With the index from before a commit, the next commit would revert that one.
		for _, relative := range []string{"HEAD", "logs/HEAD", "reftable/tables.list", p.branchOf(repository)} {
			companions = append(companions, filepath.Join(repository, relative))
		}
	} else {
		// SQLite and DuckDB replay a log into whatever database they find beside it.
		since = p.started.UnixNano()
		for _, suffix := range []string{"-wal", "-journal", ".wal"} {
			companions = append(companions, path+suffix)
			if database, isLog := strings.CutSuffix(path, suffix); isLog {
				companions = append(companions, database)
			}
		}
	}
	for _, companion := range companions {
		if n := p.lookup(companion); n.isLaterWork(since) && n.Type == file && n.Size > 0 {
			p.conflicts = append(p.conflicts, companion)
		}
	}
}
