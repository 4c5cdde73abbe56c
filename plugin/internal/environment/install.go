package environment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

const installTimeout = 20 * time.Minute

// installerFloor is the least that pip needs, whatever suits the operator's programs.
var installerFloor = backend.Limits{Memory: 512 << 20, Pids: 64}

var errNoInterpreter = errors.New("the virtual environment's base interpreter is missing")

// An installation fills one entry of the cache, to go on top of a base in sandboxes like box.
type installation struct {
	box *sandbox.Sandbox
	base
	spec packages.Spec
}

// ensure returns the folder of an installation's packages, and first makes it if the cache lacks it. what names the
// packages in messages.
func (p *Provider) ensure(ctx context.Context, job installation, what string, listeners Listeners) (string, error) {
	defer p.background.audit(listeners)
	box := job.box
	job.plan.Builds, job.plan.Options = p.builds, job.spec.Options
	job.plan.Constraints = packages.Texts(job.spec.Constraints)
	// The contents name their folder, so what one workspace claims to hold cannot shape another's entry.
	key := packages.Key(box.Info().ImageID, box.Version, box.Site(), p.index.Identity(), p.allow,
		job.plan, job.version, job.contents, job.spec.Hashes())
	site := filepath.Join(p.cache.Path(key), packages.Site)
	if err := p.hold(box, key); err != nil || p.cache.Use(key) {
		return site, err
	}

	err := p.background.run(ctx, listeners, func(detached context.Context, listeners Listeners) error {
		waiting := func() { listeners.Progress("waiting for another installation of " + what) }
		return p.cache.Ensure(ctx, key, waiting, func(dir string) error {
			if why := cannotInstall(box); why != "" {
				return refusal.Denied.Errorf("%s (glovebox doctor says why); "+
					"add it to the image or the project's .venv, or use another --backend", why)
			}
			listeners.Progress("installing " + what)
			return p.install(detached, job, dir, listeners)
		})
	})
	if err != nil {
		return "", fmt.Errorf("cannot install %s, so nothing was run: %w", what, err)
	}
	return site, nil
}

// hold keeps an entry in the cache until box is released.
func (p *Provider) hold(box *sandbox.Sandbox, key string) error {
	release, err := p.cache.Hold(key)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held[box] == nil {
		p.held[box] = map[string]func() error{}
	}
	if earlier := p.held[box][key]; earlier != nil {
		_ = earlier()
	}
	p.held[box][key] = release
	return err
}

// Release lets the packages that were provided for box be pruned. It must be called once box is no longer used.
func (p *Provider) Release(box *sandbox.Sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, release := range p.held[box] {
		_ = release()
	}
	delete(p.held, box)
}

// install runs pip in a sandbox of its own, which sees only the folder and reaches only our mirror of the index.
func (p *Provider) install(ctx context.Context, job installation, dir string, listeners Listeners) error {
	began := time.Now()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	tooSlow := fmt.Errorf("it took over %v; put such packages in the image", installTimeout)
	defer time.AfterFunc(installTimeout, func() { stop(tooSlow) }).Stop()

	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(job.box.View.Owner.Give(folder), folder.Close()); err != nil {
		return err
	}
	installer, err := job.box.OpenHelper(ctx, []backend.Mount{{Path: dir, Access: backend.ReadWrite}}, installerFloor)
	if err != nil {
		return err
	}
	// Nothing is alive to change the folder once this has returned.
	defer installer.Close()

	mirror := &packages.Mirror{
		Index: p.index, Allow: p.allow, Hashes: job.spec.Hashes(), Progress: listeners.Progress, Refuse: stop,
		Gate: gate.New(gate.Config{Network: p.index.Network(p.network), CAPEM: p.ca}),
		Observe: func(decision gate.Decision) {
			if decision.Allowed {
				decision.Reason = "the package index, or a file that it lists"
			}
			listeners.Observe(decision)
		},
	}
	defer mirror.Gate.Close()
	var output tail.Buffer
	present, own := job.contents.read(files{job.box.View})
	job.plan.Folder, job.plan.Present = job.box.GuestPath(dir), present
	job.plan.Omit = slices.Concat(job.plan.Omit, own)
	exit, err := installer.Run(ctx, client.Program{
		Start: protocol.Start{Source: job.plan.Program(), Workdir: "/"}, Stdout: &output, Stderr: &output,
		Proxy: func(ctx context.Context, conn *client.Conn) { mirror.Serve(ctx, conn) },
	})
	if err = cmp.Or(context.Cause(ctx), err); err == nil && exit.Code == 0 && exit.Signal == 0 {
		listeners.Progress(fmt.Sprintf("installed in %.1fs", time.Since(began).Seconds()))
		return nil
	}
	if err == nil && exit.Code == packages.NoInterpreter {
		return errNoInterpreter
	} else if err == nil && exit.OutOfMemory {
		err = errors.New("the installer ran out of memory; the operator can raise --memory")
	}
	return p.failure(cmp.Or(err, mirror.LastError()), output.String())
}

// failure puts the cause, where the host knows it, before the installer's last lines.
func (p *Provider) failure(cause error, output string) error {
	switch {
	case cause != nil:
	case !p.builds && strings.Contains(output, "No matching distribution"):
		cause = errors.New("the index has no wheel of that version for this Python; " +
			"for a package that has only source, the operator can set --package-builds")
	default:
		cause = errors.New("the installer failed")
	}
	lastLines := ""
	for _, line := range packages.LastLines(output) {
		lastLines = cmp.Or(lastLines, "\nThe installer's last lines:") + "\n  " + inert.Line(line)
	}
	if _, refused := errors.AsType[packages.Refusal](cause); refused {
		return refusal.Denied.Errorf("%w%s", cause, lastLines)
	}
	return fmt.Errorf("%w%s", cause, lastLines)
}
