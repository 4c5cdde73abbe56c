package project

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

// addSettings takes in what uv, Poetry and PDM are told about where p's dependencies come from. To pass over that would
// install a stranger's package in place of a private one with the same name.
func (r *reader) addSettings(p *pyproject) error {
	if p.elsewhere != nil {
		return nil
	}
	p.elsewhere = map[string]string{}
	for name, entry := range table(member(p.Tool, "poetry", "dependencies")) {
		for _, key := range []string{"path", "git", "url", "file", "source"} {
			if slices.ContainsFunc(items(entry), func(each any) bool { return member(each, key) != nil }) {
				p.elsewhere[normal(name)] = "[tool.poetry.dependencies]"
			}
		}
	}
	indexes := slices.Concat(items(member(p.Tool, "poetry", "source")), items(member(p.Tool, "pdm", "source")))
	all, err := r.uvSettings(p)
	for _, uv := range all {
		for name := range table(member(uv, "sources")) {
			p.elsewhere[normal(name)] = "[tool.uv.sources]"
		}
		indexes = append(indexes, items(member(uv, "index"))...)
		for _, key := range []string{"index-url", "extra-index-url", "find-links"} {
			r.Indexes = append(r.Indexes, texts(member(uv, key))...)
		}
		if len(items(member(uv, "override-dependencies"))) > 0 {
			return errors.New("only uv can apply override-dependencies; run uv lock, or pin the versions instead")
		}
		for _, text := range texts(member(uv, "constraint-dependencies")) {
			constraint, err := packages.Parse(text)
			if err = cmp.Or(err, r.constrain(constraint)); err != nil {
				return fmt.Errorf("constraint-dependencies: %w", err)
			}
		}
	}
	for _, index := range indexes {
		// An explicit index serves only the packages that name it, which are in elsewhere.
		if member(index, "explicit") != true && member(index, "priority") != "explicit" {
			r.Indexes = append(r.Indexes, texts(member(index, "url"))...)
		}
	}
	return err
}

// uvSettings returns the tables that uv reads for p: its own, and those of a uv workspace that may hold it.
func (r *reader) uvSettings(p *pyproject) (all []any, err error) {
	if p.path == "" { // It is a script's block.
		return []any{member(p.Tool, "uv")}, nil
	}
	for _, dir := range Folders(r.root, filepath.Dir(p.path)) {
		if each, _ := r.pyproject(dir); each == p || member(each.Tool, "uv", "workspace") != nil {
			var file map[string]any
			if _, err := r.decode(filepath.Join(dir, "uv.toml"), maxPyproject, &file); err != nil {
				return nil, err
			}
			all = append(all, member(each.Tool, "uv"), file)
		}
	}
	return all, nil
}
