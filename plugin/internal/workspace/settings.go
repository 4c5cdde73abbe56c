package workspace

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// The search of protected folders for links is bounded. No program can add to them.
const (
	linkDepth   = 4
	linkEntries = 4096
)

// protectSettings returns the settings of agents and editors at the top of each writable path, what they link to, and
// the files that have stand-ins.
func (v View) protectSettings() *policy.Protected {
	protected := &policy.Protected{}
	left := linkEntries
	var hold func(path string, protection policy.Protection)
	hold = func(path string, protection policy.Protection) {
		links, real, info := hostpath.Trace(path)
		for _, link := range links {
			protected.Hold(link.Path, policy.Protection{Why: protection.Why})
		}
		if protected.Hold(real, protection); info == nil || !info.IsDir() {
			return
		}
		if root := v.files.WritableRoot(real); root == "" || root == real {
			return
		}
		walkProtected(real, protection.Inert, &left, func(path string, entry fs.DirEntry) {
			if entry.Type()&fs.ModeSymlink != 0 {
				hold(path, policy.Protection{Why: protection.Why})
			}
		})
	}
	home, _ := os.UserHomeDir()
	for _, root := range v.files.Write {
		if !hostpath.IsFolder(root) {
			continue
		}
		for _, name := range slices.Concat(policy.ObeyedNames(), v.workspace.scanner.names(root)) {
			obeyed, ok := policy.ObeyedAtTop(name)
			if path := filepath.Join(root, name); ok && hostpath.Exists(path) {
				hold(path, protectionFor(obeyed))
			}
		}
		if !v.Tenant && holdsHome(root) {
			for _, name := range slices.Concat(policy.ObeyedInHome(), policy.ObeyedNames()) {
				hold(filepath.Join(home, name), policy.Protection{Why: "your shell or another program obeys it"})
			}
		}
	}
	for _, s := range v.secrets {
		if !slices.Contains(v.git.Judged, s.path) {
			protected.Hold(s.path, policy.Protection{Why: holdsSecret})
		}
		protected.Pin(filepath.Dir(s.path), policy.Protection{Why: holdsSecret})
	}
	return protected
}

func protectionFor(obeyed policy.Obeyed) policy.Protection {
	return policy.Protection{Why: obeyed.By + " on the host can run what it names", Inert: obeyed.Inert}
}

// holdByName protects the entry at the top of its writable root that path lies in, if its name is obeyed.
func (v View) holdByName(protected *policy.Protected, path string) {
	root := v.files.WritableRoot(path)
	const slash = string(filepath.Separator)
	name, _, _ := strings.Cut(strings.TrimLeft(path[len(root):], slash), slash)
	if obeyed, ok := policy.ObeyedAtTop(name); ok && root != "" {
		protected.Hold(filepath.Join(root, name), protectionFor(obeyed))
	}
}

// walkProtected visits top and what lies just below it, while left lasts. It passes over the entries of top that are
// inert, and over whole checkouts, which some agents keep beside their settings.
func walkProtected(top string, inert []string, left *int, visit func(path string, entry fs.DirEntry)) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if *left--; *left < 0 {
			return fs.SkipAll
		}
		if err != nil {
			return nil //nolint:nilerr // What is missing has no links.
		}
		skip := filepath.Dir(path) == top && slices.Contains(inert, entry.Name())
		if !skip {
			visit(path, entry)
		}
		deep := strings.Count(path[len(top):], string(filepath.Separator)) == linkDepth
		if entry.IsDir() && (skip || deep || path != top && hostpath.Exists(filepath.Join(path, ".git"))) {
			return fs.SkipDir
		}
		return nil
	})
}
