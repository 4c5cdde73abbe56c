package environment

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

// An Environment is where a program finds its libraries. Its paths are the sandbox's, and may be empty.
type Environment struct {
	Venv, Packages string
	Notes          []string
}

// Listeners hear how an installation goes. Any goroutine may call them.
type Listeners struct {
	Progress func(message string)
	Observe  func(gate.Decision)
}

// Provide returns the environment for a program that is about to run in box.
func (p *Provider) Provide(ctx context.Context, box *sandbox.Sandbox, needs Needs, tell Listeners) (Environment, error) {
	env := findVenv(box)
	// Only the sandbox knows the version of a .venv, which packages rule out unless it is the same.
	if !needs.Accepts(box.Version) && (env.Venv == "" || len(needs.Requirements) > 0) {
		return env, refusal.Invalid.Errorf("the program's PEP 723 block requires Python %s, and this is %s; "+
			"loosen requires-python, or the operator can change --python or --image", needs.Python, box.Version)
	}
	if len(needs.Requirements) == 0 {
		return env, nil
	}

	// A .venv does not see the interpreter's packages, and the installer does not see the .venv.
	order := packages.Order{Requirements: packages.Texts(needs.Requirements), Builds: p.builds, Alone: env.Venv != ""}
	var hashes []string
	for _, each := range needs.Requirements {
		hashes = append(hashes, each.Hashes...)
	}
	key := packages.Key(box.Info().ImageID, box.Version, box.Site, p.index.Identity(), p.allow, order, hashes)
	names := nameList(order.Requirements)
	waiting := func() { tell.Progress("waiting for another installation of " + names) }
	err := p.cache.Ensure(ctx, key, waiting, func(dir string) error {
		if why := cannotInstall(box); why != "" {
			return refusal.Denied.Errorf("%s (glovebox doctor says why); add it to the image or the project's .venv, "+
				"or use another --backend", why)
		}
		tell.Progress("installing " + names)
		return p.install(ctx, installation{box, order, needs.Requirements, dir}, tell)
	})
	if err != nil {
		return env, fmt.Errorf("cannot install %s, so nothing was run: %w", names, err)
	}
	env.Packages = box.GuestPath(filepath.Join(p.cache.Path(key), packages.Site))
	return env, nil
}

// findVenv looks only at a name. The guest finds out whether the environment works: nothing in it is run here.
func findVenv(box *sandbox.Sandbox) Environment {
	venv := filepath.Join(box.View.Root, ".venv")
	switch {
	case !box.OnHostPython() || !exists(venv) || !box.View.CheckRead(venv).Allowed:
		return Environment{}
	case !box.View.Confined():
		const note = ".venv was not used: an earlier program may have written it, and this run has no sandbox"
		return Environment{Notes: []string{note}}
	}
	return Environment{Venv: venv}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// cannotInstall says why an installer would not work beside box, if so.
func cannotInstall(box *sandbox.Sandbox) string {
	if box.Proxy || !box.View.Confined() && runtime.GOOS != "windows" {
		return ""
	}
	return fmt.Sprintf("the %s backend has no network for an installer here", box.Info().Name)
}
