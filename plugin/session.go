// Package plugin is glovebox's tools.
//
// A [Session] validates a call, asks the policy what it may do, runs it and renders the result. A Go program uses its
// typed methods, such as [Session.Python]. A front end whose calls arrive as JSON, in the shapes that docs/tools.md
// gives, uses [Session.Call]. Both lead to [Session.Do].
package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/changes"
	"github.com/glovebox-sh/glovebox/plugin/internal/environment"
	"github.com/glovebox-sh/glovebox/plugin/internal/fetch"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/grade"
	"github.com/glovebox-sh/glovebox/plugin/internal/hint"
	"github.com/glovebox-sh/glovebox/plugin/internal/interpreters"
	"github.com/glovebox-sh/glovebox/plugin/internal/jobs"
	"github.com/glovebox-sh/glovebox/plugin/internal/outputs"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Session serves one caller, and owns that caller's jobs and outputs. It is safe for concurrent use.
type Session struct {
	config Config
	// id tells this caller's runs from those of others in the journal.
	id           string
	changes      changes.Settings
	tools        []tool
	workspace    *workspace.Workspace
	sandboxes    *sandbox.Launcher
	environments *environment.Provider
	outputs      *outputs.Store
	jobs         jobs.Registry
	interpreters interpreters.Registry
	webGate      *gate.Gate
	web          *fetch.Client
	audit        audit.Log
	builds       grade.Builds
	listed       hint.Listed
	// pruning drops unused homes, once.
	pruning sync.Once
	// notesGiven holds the notes that are given only once.
	notesGiven sync.Map

	// lifetime ends with Close. mu keeps enter from adding to calls once Close is waiting for them.
	lifetime context.Context
	end      context.CancelFunc
	mu       sync.Mutex
	calls    sync.WaitGroup
}

// New checks config and returns a Session. It starts no sandbox.
func New(config Config) (_ *Session, err error) {
	if config.Backend == nil || config.StateDir == "" {
		return nil, errors.New("a session needs a Backend and a StateDir")
	}
	if config.Policy, err = config.checkedPolicy(); err != nil {
		return nil, err
	}
	if err := config.checkSecrets(); err != nil {
		return nil, err
	}
	s := &Session{config: config}
	if s.tools, err = chooseTools(config.Tools); err != nil {
		return nil, err
	}
	if config.NoUndo {
		s.tools = slices.DeleteFunc(slices.Clone(s.tools), func(t tool) bool {
			return t.name == undoTool.name || t.name == changesTool.name
		})
	}
	s.workspace, err = workspace.New(workspace.Config{
		Policy: config.Policy, StateDir: config.StateDir, Private: config.Private, Tenant: config.Tenant != "",
	})
	if err != nil {
		return nil, err
	}
	stateDir := s.workspace.StateDir
	s.listed = config.Listed
	registries, err := s.resolveRegistries()
	if err != nil {
		return nil, err
	}
	config.Policy.Network.Allow = slices.Concat(config.Policy.Network.Allow, registries.Rules())
	s.config = config
	s.environments, err = environment.New(config.Packages, stateDir, config.Policy.Network, config.CA)
	if err != nil {
		return nil, err
	}
	s.id = newRunID()
	s.changes = changes.Settings{StateDir: stateDir, NoUndo: config.NoUndo, Disk: config.Policy.Disk}
	if config.Tenant != "" {
		s.jobs.CountIn, s.changes.Space = stateDir, new(changes.Space)
	}
	s.outputs = outputs.NewStore(stateDir)
	s.webGate = gate.New(gate.Config{Network: config.Policy.Network, CAPEM: config.CA, Listed: s.listed})
	s.web = fetch.New(s.webGate, config.Secrets)
	s.sandboxes = sandbox.NewLauncher(sandbox.Config{
		Policy: config.Policy, Backend: config.Backend, Unconfined: config.Unconfined, Image: config.Image,
		Preload: config.Preload, HostZone: config.HostZone, CA: config.CA, Prepare: s.makeStateFiles,
		Publish: config.Publish, Secrets: s.web.ForPrograms(), SecretNames: config.programSecrets(),
		Env: registries.Env, CargoConfig: registries.CargoConfig, Home: s.useHome,
		Runs: s.newPortRegistry(), Apart: config.Apart, Listed: s.listed,
	})

	s.audit = audit.Log{Writer: config.Audit, Observe: config.Observe, Tenant: config.Tenant, Mask: s.web.Mask}
	s.lifetime, s.end = context.WithCancel(context.Background())
	return s, nil
}

// makeStateFiles makes what sandboxes mount or hide of glovebox's own. A user may remove any of it at any time.
func (s *Session) makeStateFiles() error {
	if s.config.Audit != nil && s.config.AuditPath != "" {
		// If this fails for any reason but that the file exists, so will the call's first line.
		if file, err := os.OpenFile(s.config.AuditPath, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_ = file.Close()
		}
	}
	if s.config.ShareOutputs {
		if err := s.outputs.MakeDir(); err != nil {
			return err
		}
	}
	return s.environments.MakeCacheDir()
}

// mode returns the mode of a call before any escalation, and a note if the ceiling lowered it. scope may be nil.
func (s *Session) mode(scope *Scope) (mode policy.Mode, notes []string, err error) {
	if scope != nil && scope.Mode != "" {
		if mode, err = policy.ParseMode(string(scope.Mode)); err != nil {
			return "", nil, refusal.Invalid.Wrap(err)
		}
	}
	lowered := s.config.Policy.Lower(mode)
	if mode != "" && mode != lowered {
		notes = []string{fmt.Sprintf("sandbox: the session's mode, %s, was lowered to the ceiling, %s", mode, lowered)}
	}
	return lowered, notes, nil
}

// view returns what a call in this mode may see and change. scope may be nil.
func (s *Session) view(scope *Scope, mode policy.Mode) (workspace.View, error) {
	site := workspace.Site{Mode: mode, Shared: []string{s.environments.CacheDir()}}
	if s.config.ShareOutputs {
		site.Shared = append(site.Shared, s.outputs.Dir)
	}
	if scope != nil {
		site.Root, site.Folder, site.Write = scope.Workspace, scope.Folder, scope.Write
		site.Shared = append(site.Shared, scope.Read...)
	}
	return s.workspace.View(site)
}

// Warm has a backend that is [backend.Pooled] start spares for the calls to come, and returns at once. scope may be
// nil. The first call will report whatever is wrong.
func (s *Session) Warm(scope *Scope) {
	s.endStaleInterpreters(scope)
	mode, _, err := s.mode(scope)
	if err != nil {
		return
	}
	view, err := s.view(scope, mode)
	if err == nil {
		s.sandboxes.Warm(view)
	}
}

// enter counts a call as active until leave. The context that it returns also ends when the session does.
func (s *Session) enter(ctx context.Context) (_ context.Context, leave func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lifetime.Err() != nil {
		return nil, nil, refusal.Unavailable.Errorf("glovebox is shutting down")
	}
	s.calls.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(s.lifetime, cancel)
	return ctx, func() {
		stop()
		cancel()
		s.calls.Done()
	}, nil
}

// Close ends every call and job, and waits until their sandboxes are gone. Spill files and figures stay until they
// expire.
func (s *Session) Close() error {
	s.mu.Lock()
	s.end()
	s.mu.Unlock()
	s.calls.Wait()
	s.jobs.Close()
	s.interpreters.Close()
	s.environments.Close()
	s.sandboxes.Close()
	s.webGate.Close()
	s.outputs.Close()
	return nil
}
