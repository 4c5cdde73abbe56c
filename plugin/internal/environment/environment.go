// Package environment gives a program the libraries that it needs: the project's virtual environment, or one built from
// the project's files, and packages on top. What is missing from the cache is installed first.
package environment

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages/project"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// Settings say what programs may have installed. The zero value allows any wheel from PyPI, unless the policy closes
// public addresses.
type Settings struct {
	// Off refuses every program that asks for a package.
	Off bool
	// Index is the URL of a package index, which may hold user:password@.
	Index string
	// Allow, unless it is empty, names the only packages that may be installed. It covers dependencies too.
	Allow []string
	// Builds lets the installer run the build of a package that has no wheel.
	Builds bool
	// Requirements is a requirements file for every program, absolute or relative to the workspace.
	Requirements string
	// Project builds the environment of the workspace's project, from its lock file, pyproject.toml or
	// requirements.txt, and runs every program in it.
	Project bool
	// Groups, unless it is empty, replaces the project's default dependency groups, and implies Project.
	Groups []string
}

// A Provider serves one session. It is safe for concurrent use, and must be closed.
type Provider struct {
	index   packages.Index
	cache   packages.Cache
	allow   []string
	builds  bool
	file    string
	project bool
	groups  []string
	network policy.Network
	ca      []byte
	// whyOff says why nothing can be installed, if so.
	whyOff string

	background *background
	mu         sync.Mutex
	// provided has what Expect returns.
	provided map[string]protocol.Environment
	// held has, for each sandbox and the key of each cache entry that it uses, the function that lets go of it.
	held map[*sandbox.Sandbox]map[string]func() error
}

// New checks the settings. network and ca are the operator's, and stateDir holds the cache.
func New(settings Settings, stateDir string, network policy.Network, ca []byte) (*Provider, error) {
	p := &Provider{
		cache: packages.NewCache(stateDir), builds: settings.Builds, file: settings.Requirements,
		project: settings.Project || len(settings.Groups) > 0, groups: settings.Groups, network: network, ca: ca,
		background: newBackground(),
		provided:   map[string]protocol.Environment{}, held: map[*sandbox.Sandbox]map[string]func() error{},
	}
	var faults arguments.Faults
	var err error
	if p.index, err = packages.ParseIndex(settings.Index); err != nil {
		faults.Add("--package-index: %w", err)
	}
	for _, text := range settings.Allow {
		name, err := packages.ParseName(text)
		if err != nil {
			faults.Add("--allow-package: %w", err)
		}
		p.allow = append(p.allow, name)
	}
	slices.Sort(p.allow)
	switch {
	case settings.Off:
		p.whyOff = "the operator switched that off (--packages=false)"
	case strings.TrimSpace(settings.Index) == "" && network.Public == policy.PublicNone:
		p.whyOff = "--public-net is none; the operator can name an index with --package-index"
	}
	return p, refusal.Invalid.Wrap(faults.Err())
}

// Close stops the installations that have outlived their calls.
func (p *Provider) Close() { p.background.close() }

// CacheDir returns the folder that every confined sandbox mounts. It is one folder for all entries, so that a spare
// serves whichever a program turns out to need.
func (p *Provider) CacheDir() string { return p.cache.Dir }

// MakeCacheDir makes that folder.
func (p *Provider) MakeCacheDir() error { return p.cache.MakeDir() }

// Describe tells a model how to get libraries.
func (p *Provider) Describe() string {
	const how = "Name missing libraries in packages, not with pip; "
	switch {
	case p.whyOff != "":
		return "Packages cannot be installed."
	case len(p.allow) > 0:
		return how + "only these are allowed: " + nameList(p.allow) + "."
	}
	return how + "they are cached, and must be named in each call."
}

func (p *Provider) allows(name string) bool {
	return len(p.allow) == 0 || slices.Contains(p.allow, name)
}

// Needs is what a program asks of its interpreter.
type Needs struct {
	packages.Spec
	// project is nil unless the operator has asked for the project's environment.
	project *project.Project
}

// WithoutProject is for a program that cannot see the project.
func (n Needs) WithoutProject() Needs { return Needs{Spec: n.Spec} }

// Needs gathers and checks what a call's packages, its source, the operator's file and the project ask for.
func (p *Provider) Needs(view workspace.View, source []byte, asked []string) (Needs, error) {
	var faults arguments.Faults
	script, err := project.ReadScript(source)
	needs := Needs{Spec: script}
	if err = cmp.Or(err, p.checkIndexes("[tool]", script)); err != nil {
		faults.Add("the program's PEP 723 block, %w", err)
	}
	for i, text := range asked {
		requirement, err := packages.Parse(text)
		if err != nil {
			faults.Add("package %d: %w", i+1, err)
		}
		needs.Requirements = append(needs.Requirements, requirement)
	}
	if p.file != "" {
		listed, found, err := project.ReadRequirements(files{view}, view.Root, p.file)
		if !found {
			err = fmt.Errorf("%s: it is not in the workspace; create it, or correct --requirements", p.file)
		}
		if err = cmp.Or(err, p.checkIndexes(p.file, listed)); err != nil {
			faults.Add("the requirements file %w", err)
		}
		needs.Add(listed)
	}
	if p.project && view.Root != "" && view.Confined() {
		read, err := project.Read(files{view}, view.Root, view.Folder(), p.groups)
		if err = cmp.Or(err, p.checkIndexes(read.File, read.Spec)); err != nil {
			faults.Add("--project: %w", err)
		}
		needs.project = &read
	}
	if err := faults.Err(); err != nil {
		return Needs{}, refusal.Invalid.Wrap(err)
	}
	// Which of a project's requirements apply is for the installer to tell, so the mirror checks their names.
	if needs.project != nil && p.whyOff != "" {
		needs.Requirements = slices.Concat(needs.Requirements, needs.project.Requirements)
	}
	return needs, p.checkAllowed(needs.Requirements)
}

func (p *Provider) checkAllowed(requirements []packages.Requirement) error {
	if p.whyOff != "" && len(requirements) > 0 {
		names := nameList(packages.Texts(requirements))
		return refusal.Denied.Errorf("%s cannot be installed, because %s", names, p.whyOff)
	}
	for _, each := range requirements {
		// One with a marker may not apply here. If it does, the mirror refuses it.
		if !p.allows(each.Name) && !strings.Contains(each.Text, ";") {
			return refusal.Denied.Errorf("%s is not among the allowed packages (%s); "+
				"the operator can add --allow-package %[1]s", each.Name, nameList(p.allow))
		}
	}
	return nil
}

// checkIndexes refuses a file that means another index's packages, since ours may have a stranger's under their names.
// The address is not quoted, as it may hold a password.
func (p *Provider) checkIndexes(file string, spec packages.Spec) error {
	for _, address := range spec.Indexes {
		if !p.index.Serves(address) && len(spec.Requirements) > 0 {
			return fmt.Errorf("%s: it names an index or a folder of packages other than the one in use (%s); "+
				"remove that, or the operator can name that index with --package-index", file, p.index)
		}
	}
	return nil
}

func nameList(names []string) string {
	const most = 10
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprintf("%d more", len(names)-most))
	}
	return strings.Join(names, ", ")
}
