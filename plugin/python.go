package plugin

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

// python takes a call through its steps: validate, approve, prepare, save, run.
// The sandbox is ready before the save, so that a call that cannot run changes no file.
func (s *Session) python(ctx context.Context, call Call, record *record) (*Result, error) {
	r, err := s.validate(call, record)
	if err != nil {
		return nil, err
	}
	if err := r.approve(ctx); err != nil {
		return nil, err
	}
	var j *job
	if r.args.background {
		if j, err = s.jobs.reserve(call.Scope); err != nil {
			return nil, err
		}
	}
	if err := r.prepare(ctx); err != nil {
		r.release()
		s.jobs.forget(j)
		return nil, err
	}
	if j != nil {
		return s.startJob(j, r), nil
	}
	return r.foreground(ctx)
}

// validate checks everything that can be checked before a person is asked.
func (s *Session) validate(call Call, record *record) (*run, error) {
	args, err := parsePythonArgs(call)
	if err != nil {
		return nil, err
	}
	record.setSource(args.source)
	r := &run{session: s, call: call, args: args, record: record}
	mode, notes, err := s.modeOf(call.Scope)
	if err != nil {
		return nil, err
	}
	r.notes = notes
	if r.args.escalate == mode && call.Scope != nil {
		r.args.escalate = "" // DeepSeek Harness grants the current mode without asking.
	}
	if r.args.escalate != "" {
		if verdict := s.config.Policy.CheckEscalation(mode, args.escalate); !verdict.Allowed {
			return nil, refuse("denied", "sandbox_permissions was refused: %s", verdict.Reason)
		}
		mode = args.escalate
	}
	record.Mode = mode
	if err := r.locate(mode); err != nil {
		return nil, err
	}
	if args.saveTo != "" {
		if err := r.at.screen(against(r.workdir, args.saveTo)); err != nil {
			return nil, r.saveError(err)
		}
		if _, err := hostfs.CheckCreate(r.at.files, against(r.workdir, args.saveTo)); err != nil {
			return nil, r.saveError(err)
		}
	}
	r.requirements, err = s.installation.requirements(r)
	return r, err
}

func (r *run) locate(mode policy.Mode) (err error) {
	if r.at, err = r.session.locate(r.call.Scope, mode); err == nil {
		r.workdir, err = r.at.workdir(r.args.workdir)
	}
	return err
}

func (r *run) approve(ctx context.Context) error {
	if r.args.escalate == "" {
		return nil
	}
	r.record.Approval = &approval{Mode: r.args.escalate}
	if r.call.Approve == nil {
		return refuse("denied", "sandbox_permissions was refused: there is nobody to ask for approval here; the operator can set --mode %s", r.args.escalate)
	}
	if err := r.call.Approve(ctx, Escalation{r.args.escalate, r.args.justification, string(r.args.source)}); err != nil {
		return refuse("denied", "the escalation to %s was not approved, and nothing was run: %w", r.args.escalate, err)
	}
	r.record.Approval.Granted = true
	return r.locate(r.args.escalate) // a person takes time, and the disk moves on
}

// prepare does everything but run the program. release undoes it.
func (r *run) prepare(ctx context.Context) (err error) {
	s := r.session
	if s.config.Admit != nil {
		if r.leave, err = s.config.Admit(ctx); err != nil {
			return err
		}
		if err := r.locate(r.at.files.Mode); err != nil { // the wait may have been long
			return err
		}
	}
	if r.sandbox, err = s.openSandbox(ctx, r.at, r.call.Scope); err != nil {
		return err
	}
	info := r.sandbox.Info()
	r.record.Backend, r.record.Image = info.Name, info.ImageID
	if err := r.record.start(); err != nil {
		return err
	}
	if r.sandbox.wrapped {
		r.notes = append(r.notes, "sandbox: partial enforcement; glovebox has no backend here, so only the host application's sandbox confines file writes")
	} else if r.sandbox.Aliased {
		r.notes = append(r.notes, "sandbox: partial enforcement; "+aliasedAdvice)
	}
	if failure := r.sandbox.PreloadError; failure != "" {
		r.notes = append(r.notes, "--preload failed for "+failure)
	}

	r.request = guest.Request{Source: r.args.source, Workdir: r.sandbox.guestPath(r.workdir), CA: s.config.CA}
	// The guest finds out whether it works: nothing in it is followed or run here.
	if venv := filepath.Join(r.at.workspace, ".venv"); info.Python != "" && exists(venv) && r.at.files.CheckRead(venv).Allowed {
		if r.at.files.Mode == policy.DangerFullAccess {
			r.notes = append(r.notes, ".venv was not used: an earlier program may have written it, and this run has no sandbox")
		} else {
			r.request.Venv = venv
		}
	}
	if err := s.installation.provide(ctx, r); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return r.save(ctx)
}

func (r *run) save(ctx context.Context) error {
	if r.args.saveTo == "" {
		return nil
	}
	path := against(r.workdir, r.args.saveTo)
	if scope := r.call.Scope; scope != nil && scope.Save != nil {
		real, err := hostfs.CheckCreate(r.at.files, path)
		if err != nil {
			return r.saveError(err)
		}
		r.saved = &saved{Path: real}
		if r.saved.Operation, err = scope.Save(ctx, real, r.at.files.Mode); err != nil {
			return r.saveError(err)
		}
		return nil
	}
	file, err := hostfs.Create(r.at.files, path, r.at.owner)
	if err != nil {
		return r.saveError(err)
	}
	defer file.Abort()
	r.saved = &saved{}
	if _, err = file.Write(r.args.source); err == nil {
		r.saved.Path, r.saved.Operation, err = file.Commit()
	}
	if err != nil {
		return refuse("unavailable", "save_to failed, and nothing was run: %w", err)
	}
	return nil
}

func (r *run) saveError(err error) error {
	if denial := (*policy.Denial)(nil); errors.As(err, &denial) {
		return refuse("denied", "save_to was refused, and nothing was run: %w\n%s", err, joinLines(r.denialMarkers()))
	}
	if errors.Is(err, fs.ErrPermission) {
		return refuse("denied", "save_to failed, and nothing was run: %w", err)
	}
	return refuse("invalid", "save_to failed, and nothing was run: %w", err)
}
