package environment

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages/project"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

// An Environment is where a program finds its libraries, with what its caller should know of that.
type Environment struct {
	protocol.Environment
	Notes []string
}

// Listeners hear how an installation goes. Any goroutine may call them.
type Listeners struct {
	Progress func(message string)
	Observe  func(gate.Decision)
}

// A base is what a call's packages are added to: the interpreter, a virtual environment or the built project.
type base struct {
	// plan has what an installer must know to suit the base.
	plan packages.Plan
	// version is Python's.
	version string
	// contents has the base's packages.
	contents inventory
}

// Provide returns the environment for a program that is about to run in box.
func (p *Provider) Provide(
	ctx context.Context, box *sandbox.Sandbox, needs Needs, listeners Listeners,
) (Environment, error) {
	var env Environment
	var err error
	if needs.project != nil || len(needs.Requirements) > 0 {
		if err := box.FindPython(ctx); err != nil {
			return env, err
		}
	}
	below := base{version: box.Version}
	switch v := findVenv(box.View); {
	case p.project && !box.View.Confined():
		env.Notes = []string{"--project was not used: " + unconfinedReason}
	case needs.project != nil:
		if below, err = p.provideProject(ctx, box, needs.project, listeners, &env); err != nil {
			return env, err
		}
	case v.path != "" && box.OnHostPython():
		below = useVenv(box, v, len(needs.Requirements) > 0, &env)
	}
	// Only the sandbox could know a virtual environment's version for sure, so it counts only when we install for it.
	if !needs.Accepts(below.version) && (env.Venv == "" || len(needs.Requirements) > 0) {
		return env, wrongPython("the program's PEP 723 block", needs.Python, below.version)
	}

	if len(needs.Requirements) > 0 {
		site, err := p.ensureOnTop(ctx, box, below, needs.Spec, listeners)
		if errors.Is(err, errNoInterpreter) { // Then the guest leaves the virtual environment out, and says so.
			site, err = p.ensureOnTop(ctx, box, base{version: box.Version}, needs.Spec, listeners)
		}
		if err != nil {
			return env, err
		}
		env.Packages = slices.Insert(env.Packages, 0, box.GuestPath(site))
		if needs.project == nil {
			putOwnModulesFirst(box, site, &env)
		}
	}
	p.remember(box.View, needs, env.Environment)
	return env, nil
}

func (p *Provider) ensureOnTop(
	ctx context.Context, box *sandbox.Sandbox, below base, spec packages.Spec, listeners Listeners,
) (string, error) {
	texts := packages.Texts(spec.Requirements)
	below.plan.Graph.Edges = map[string][]string{"": texts}
	return p.ensure(ctx, installation{box, below, spec}, nameList(texts), listeners)
}

const unconfinedReason = "an earlier program may have written it, and this run has no sandbox"

func wrongPython(who, wanted, version string) error {
	return refusal.Invalid.Errorf("%s requires Python %s, and this is %s; "+
		"loosen requires-python, or the operator can change --python or --image", who, wanted, version)
}

// useVenv puts a virtual environment into env, unless it cannot be used.
func useVenv(box *sandbox.Sandbox, v venv, installing bool, env *Environment) base {
	leaveOut := func(why string) base {
		env.Notes = append(env.Notes, filepath.Base(v.path)+" was not used: "+why)
		return base{version: box.Version}
	}
	if !box.View.Confined() {
		return leaveOut(unconfinedReason)
	}
	below := base{version: box.Version, plan: packages.Plan{InVenv: true, Alone: true}}
	if installing {
		// An installer has the system and the user's toolchains, but no workspace, --read path or home.
		if filepath.IsAbs(v.home) && v.version != "" && !box.View.Granted(v.home) &&
			!hostpath.Within(interior.Home, v.home) {
			below.plan.Python, below.version = filepath.Join(v.home, "python"+minor(v.version)), v.version
		} else if minor(v.version) != minor(box.Version) {
			return leaveOut(fmt.Sprintf("it is for another version of Python than the packages, which are for %s; "+
				"the operator can name its base interpreter with --python", minor(box.Version)))
		}
		below.contents = takeInventory(files{box.View}, v.site(files{box.View}))
	}
	env.Venv = v.path
	return below
}

// provideProject builds the project's environment in the cache, and puts it into env.
func (p *Provider) provideProject(
	ctx context.Context, box *sandbox.Sandbox, built *project.Project, listeners Listeners, env *Environment,
) (base, error) {
	if !built.Accepts(box.Version) {
		return base{}, wrongPython(built.File, built.Python, box.Version)
	}
	env.Notes = append(env.Notes, built.Notes...)
	for _, folder := range built.Sources {
		env.Sources = append(env.Sources, box.GuestPath(folder))
	}
	below := base{version: box.Version}
	for _, local := range built.Local {
		below.plan.Omit = append(below.plan.Omit, local.Name)
	}
	// With nothing to download, an installer would only write the project's metadata and commands.
	if len(built.Requirements) == 0 && (len(built.Local) == 0 || p.whyOff != "" || cannotInstall(box) != "") {
		return below, nil
	}

	job := installation{box: box, base: below, spec: built.Spec}
	job.plan.Graph, job.plan.Local = built.Graph, built.Local
	job.plan.Locked, job.plan.Alone = built.Locked, built.Locked
	site, err := p.ensure(ctx, job, "the environment of "+built.File, listeners)
	if err != nil {
		return base{}, err
	}
	env.Packages = []string{box.GuestPath(site)}
	below.contents = takeInventory(files{box.View}, site)
	return below, nil
}

// putOwnModulesFirst keeps a package from standing in for the project's source, under which a failing test would pass.
func putOwnModulesFirst(box *sandbox.Sandbox, site string, env *Environment) {
	if box.View.Root == "" {
		return
	}
	f, installed := files{box.View}, map[string]string{}
	for _, entry := range f.names(site) {
		ours := slices.Contains([]string{"bin", "__pycache__", "sitecustomize.py"}, entry)
		if filepath.Ext(entry) != ".dist-info" && !ours {
			installed[moduleName(entry)] = entry
		}
	}
	for _, folder := range project.Sources(f, box.View.Root, box.View.Folder()) {
		entries := f.names(folder)
		i := slices.IndexFunc(entries, func(entry string) bool {
			return installed[moduleName(entry)] != "" && f.isModule(folder, entry)
		})
		switch {
		case i < 0:
		case box.View.Confined():
			env.Sources = append(env.Sources, box.GuestPath(folder))
		default:
			env.Notes = append(env.Notes, fmt.Sprintf("a package may hide the project's own %s, which is left off the "+
				"path because this run has no sandbox", filepath.Join(folder, entries[i])))
		}
	}
}

// cannotInstall says why an installer would not work beside box, if so.
func cannotInstall(box *sandbox.Sandbox) string {
	if box.Proxy || !box.View.Confined() && runtime.GOOS != "windows" {
		return ""
	}
	return fmt.Sprintf("the %s backend has no network for an installer here", box.Info().Name)
}
