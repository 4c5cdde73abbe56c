package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
)

const (
	installTimeout = 20 * time.Minute
	// A limit that suits the operator's programs may be too tight for pip.
	installerMemory = 512 << 20
	installerPids   = 64
)

// provide makes sure that the cache has what the program needs, and points the request at it.
func (in installation) provide(ctx context.Context, r *run) error {
	sb, wanted := r.sandbox, r.requirements
	// Only the sandbox knows the version of a .venv, which packages rule out unless it is the same.
	if !wanted.Accepts(sb.Version) && (r.request.Venv == "" || len(wanted.Requirements) > 0) {
		return refuse("invalid", "the program's PEP 723 block requires Python %s, and this is %s; loosen requires-python, or the operator can change --python or --image", wanted.Python, sb.Version)
	}
	if len(wanted.Requirements) > 0 {
		// A .venv does not see the interpreter's packages, and the installer does not see the .venv.
		order := packages.Order{Requirements: packages.Texts(wanted.Requirements), Builds: in.builds, Alone: r.request.Venv != ""}
		var hashes []string
		for _, each := range wanted.Requirements {
			hashes = append(hashes, each.Hashes...)
		}
		key := packages.Key(sb.Info().ImageID, sb.Version, sb.Site, in.index.Identity(), in.allow, order, hashes)
		progress, names := r.progress(), nameList(order.Requirements)
		err := in.cache.Ensure(ctx, key, func() { progress("waiting for another installation of " + names) }, func(dir string) error {
			if why := sb.cannotInstall(); why != "" {
				return refuse("denied", "%s (glovebox doctor says why); add it to the image or the project's .venv, or use another --backend", why)
			}
			progress("installing " + names)
			return in.install(ctx, r, order, dir, progress)
		})
		if err != nil {
			return fmt.Errorf("cannot install %s, so nothing was run: %w", names, err)
		}
		r.request.Packages = sb.guestPath(in.cache.Path(key) + string(os.PathSeparator) + packages.Site)
	}
	return nil
}

// progress returns a function that any goroutine may call.
func (r *run) progress() func(string) {
	var mu sync.Mutex
	return func(message string) {
		mu.Lock()
		defer mu.Unlock()
		if r.call.Progress != nil {
			r.call.Progress(oneLine(message))
		}
	}
}

// cannotInstall says why an installer would not work beside this sandbox, if so.
func (sb *sandbox) cannotInstall() string {
	if sb.Proxy || sb.enforcement == "none" && runtime.GOOS != "windows" {
		return ""
	}
	return fmt.Sprintf("the %s backend has no network for an installer here", sb.Info().Name)
}

// openHelper starts a sandbox on the program's interpreter that has only these
// mounts, and nothing of the operator's environment.
func (r *run) openHelper(ctx context.Context, mounts []backend.Mount, proxy bool) (*guest.Sandbox, error) {
	b, program := r.sandbox.backend, r.sandbox.spec
	if pool, pooled := b.(*backend.Pool); pooled {
		b = pool.Unpooled()
	}
	spec := backend.Spec{Image: program.Image, Workspace: program.Workspace, UID: program.UID, GID: program.GID, Mounts: mounts, Limits: program.Limits}
	if spec.Limits.Memory > 0 {
		spec.Limits.Memory, spec.Limits.Pids = max(spec.Limits.Memory, installerMemory), max(spec.Limits.Pids, installerPids)
	}
	spec.Argv, spec.Env = guest.Command(guest.Options{Proxy: proxy})
	helper, err := guest.Open(ctx, b, spec, "")
	if err != nil {
		return nil, err
	}
	if got, want := helper.Info(), r.sandbox.Info(); got.ImageID != want.ImageID || helper.Version != r.sandbox.Version {
		_ = helper.Close()
		return nil, errors.New("the image or the interpreter changed during the call; try again")
	}
	return helper, nil
}

func (in installation) install(ctx context.Context, r *run, order packages.Order, dir string, progress func(string)) error {
	began := time.Now()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer time.AfterFunc(installTimeout, func() { stop(fmt.Errorf("it took over %v; put such packages in the image", installTimeout)) }).Stop()

	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(r.at.owner.Give(folder), folder.Close()); err != nil {
		return err
	}
	installer, err := r.openHelper(ctx, []backend.Mount{{Path: dir, Access: backend.ReadWrite}}, true)
	if err != nil {
		return err
	}
	// Nothing is alive to change the folder once this has returned.
	defer installer.Close()

	config := r.session.config
	mirror := &packages.Mirror{
		Index: in.index, Allow: in.allow, Requirements: r.requirements.Requirements, Progress: progress, Refuse: stop,
		Gate: gate.New(gate.Config{Network: in.index.Network(config.Policy.Network), CAPEM: config.CA}),
		Observe: func(d gate.Decision) {
			if d.Allowed {
				d.Reason = "the package index, or a file that it lists"
			}
			r.record.observe(d)
		},
	}
	defer mirror.Gate.Close()
	var said tail.Buffer
	order.Folder = r.sandbox.guestPath(dir)
	exit, err := installer.Run(ctx, guest.Request{
		Source: order.Program(), Workdir: "/", Stdout: &said, Stderr: &said,
		Proxy: func(ctx context.Context, conn *guest.Conn) { mirror.Serve(ctx, conn) },
	})
	if err = cmp.Or(context.Cause(ctx), err); err == nil && exit.Code == 0 && exit.Signal == 0 {
		progress(fmt.Sprintf("installed in %.1fs", time.Since(began).Seconds()))
		return nil
	}
	if err == nil && exit.OutOfMemory {
		err = errors.New("the installer ran out of memory; the operator can raise --memory")
	}
	return in.failure(cmp.Or(err, mirror.Trouble()), said.String())
}

// failure puts the cause, where the host knows it, before the installer's last lines.
func (in installation) failure(cause error, said string) error {
	switch {
	case cause != nil:
	case !in.builds && strings.Contains(said, "No matching distribution"):
		cause = errors.New("the index has no wheel of that version for this Python; for a package that has only source, the operator can set --package-builds")
	default:
		cause = errors.New("the installer failed")
	}
	tail := ""
	for _, line := range packages.LastLines(said) {
		tail = cmp.Or(tail, "\nThe installer's last lines:") + "\n  " + oneLine(line)
	}
	if _, refused := errors.AsType[packages.Refusal](cause); refused {
		return refuse("denied", "%w%s", cause, tail)
	}
	return fmt.Errorf("%w%s", cause, tail)
}
