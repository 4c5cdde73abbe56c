package project

import (
	"fmt"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
)

var errTooMany = fmt.Errorf("it is over the limit of %d requirements", packages.MaxRequirements)

// listNode names a node of the graph that installs nothing itself.
func listNode(parts ...string) string { return fmt.Sprintf("[%s]", packages.Key(parts)) }

// connect adds an edge, and calls expand unless the node that it leads to is known.
func (r *reader) connect(from, to, marker string, expand func() error) error {
	if r.edges++; r.edges > maxEdges {
		return fmt.Errorf("it is over the limit of %d dependencies", maxEdges)
	}
	r.Graph.Edges[from] = append(r.Graph.Edges[from], strings.TrimSuffix(to+";"+marker, ";"))
	if !r.first("node", to) {
		return nil
	}
	return expand()
}

// require makes a node need a package from the index.
func (r *reader) require(from string, requirement packages.Requirement) error {
	if len(r.Requirements) == packages.MaxRequirements {
		return errTooMany
	}
	r.Requirements = append(r.Requirements, requirement)
	r.Graph.Edges[from] = append(r.Graph.Edges[from], requirement.Text)
	return nil
}

func (r *reader) constrain(requirement packages.Requirement) error {
	if len(r.Constraints) == packages.MaxRequirements {
		return errTooMany
	}
	r.Constraints = append(r.Constraints, requirement)
	return nil
}

// pin makes a node need a locked version. A lock file's addresses are not used: its hashes make sure that the
// operator's index serves the same files.
func (r *reader) pin(from, name, version string, hashes []string) error {
	requirement, err := packages.Parse(name + "==" + version)
	if err != nil || !versionForm().MatchString(version) || requirement.Name != normal(name) {
		return fmt.Errorf("%.60q %.40q is not a package with a version", name, version)
	}
	requirement.Hashes = hashes
	return r.require(from, requirement)
}

func notFromIndex(name string) error {
	return fmt.Errorf("%.60q comes from a repository, an address or a file, and packages come only from the index; "+
		"use a .venv that has it, and leave --project out", name)
}

// choose makes markers find that an extra or a group is chosen.
func (r *reader) choose(name string) {
	if r.first("chosen", normal(name)) {
		r.Graph.Chosen = append(r.Graph.Chosen, normal(name))
	}
}

// chooseGroups returns the operator's groups or else the defaults, each of which must be among all, which are in
// their normal form.
func (r *reader) chooseGroups(all, defaults []string) (chosen []string, err error) {
	named, fix := r.groups, "--project-group"
	if len(named) == 0 {
		named, fix = defaults, "default-groups"
	}
	all = slices.Compact(slices.Sorted(slices.Values(all)))
	for _, name := range named {
		if _, found := slices.BinarySearch(all, normal(name)); found {
			chosen = append(chosen, normal(name))
		} else if name != "" { // That is how to choose none.
			known := inert.LineOf(strings.Join(all, ", "), 200)
			return nil, fmt.Errorf("there is no group %.60q among [%s]; correct %s", name, known, fix)
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), nil
}
