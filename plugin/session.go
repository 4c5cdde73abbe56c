// Package plugin is glovebox's tools: python, http_request and the job tools.
//
// A [Session] validates a call, asks the policy what it may do, runs it and
// renders the result. Every front end is an adapter over [Session.Call], and a
// Go program can embed glovebox the same way. Arguments and results are JSON,
// in the shapes that docs/tools.md gives.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/plugin/internal/fetch"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/git"
	"github.com/glovebox-sh/glovebox/policy"
)

// A Config sets up a Session. Policy.Workspace, Backend and StateDir are required.
type Config struct {
	Policy policy.Policy

	// Backend runs programs in the confined modes. Unconfined runs them under
	// danger-full-access; if it is nil, nothing ever runs on the host.
	Backend, Unconfined backend.Backend
	// Image is passed to Backend.
	Image string
	// Preload names modules that a sandbox imports before its program arrives.
	Preload []string

	// StateDir holds spill files, figures and packages. Sessions that must not
	// see each other's need one each.
	StateDir string
	// Private lists files and folders to keep from programs even if they lie in
	// the workspace, such as a config file. StateDir always is.
	Private []string
	// ShareOutputs lets programs read the spill files and figures of earlier calls.
	ShareOutputs bool

	// CA holds PEM certificates that both tools trust beside the system's.
	CA []byte
	// Secrets are credentials that http_request sends by name.
	Secrets map[string]Secret
	// Packages says what programs may have installed.
	Packages Packages

	// Tenant names a caller who is not this machine's user. A tenant gets
	// nothing from the user's git config, and learns nothing of the host's files.
	Tenant string
	// Audit, if set, is given one whole line of the audit log in each Write,
	// from any goroutine. A call whose first line fails is refused. If it has a
	// method Create(), that is called before each sandbox is planned: a file in
	// Private can be hidden only if it exists.
	Audit io.Writer
	// Admit, if set, is called before a program is started, and may wait or
	// refuse. release is called when the program has ended.
	Admit func(ctx context.Context) (release func(), err error)
}

// A Secret is a credential that is bound to hosts, and masked wherever it shows.
type Secret struct {
	Value string
	Hosts []policy.Rule
	// The request gets the header "Header: Prefix+Value".
	Header, Prefix string
}

// A Session serves one caller, and owns that caller's jobs and outputs. It is
// safe for concurrent use.
type Session struct {
	config        Config
	webGate       *gate.Gate
	programGate   *gate.Gate
	web           *fetch.Client
	outputs       *outputs
	jobs          jobs
	links         []link
	git           git.Guard
	backendWorked atomic.Bool
	installation  installation

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	mu     sync.Mutex
	active sync.WaitGroup // calls, jobs and sandboxes being freed
	// freeing bounds the sandboxes that are being freed after their calls returned.
	freeing chan struct{}
}

// New checks config and returns a Session. It starts no sandbox.
func New(config Config) (*Session, error) {
	if config.Backend == nil || config.StateDir == "" {
		return nil, errors.New("a session needs a Backend and a StateDir")
	}
	links := linksTo(config)
	var err error
	if config.Policy, err = resolvePolicy(config.Policy); err != nil {
		return nil, err
	}
	if err := checkLinks(links, append(slices.Clone(config.Policy.Write), config.Policy.Workspace)); err != nil {
		return nil, err
	}
	if config.StateDir, err = makeStateDir(config.StateDir); err != nil {
		return nil, fmt.Errorf("cannot use the state folder: %w; name another with --state-dir", err)
	}
	if config.Unconfined == nil {
		if config.Policy.Mode == policy.DangerFullAccess {
			return nil, errors.New("danger-full-access runs programs on the host, which a container backend rules out; use --backend native or auto")
		}
		if config.Policy.MaxMode != policy.ReadOnly {
			config.Policy.MaxMode = policy.WorkspaceWrite
		}
	}
	s := &Session{
		config:      config,
		links:       links,
		webGate:     gate.New(gate.Config{Network: config.Policy.Network, CAPEM: config.CA}),
		programGate: gate.New(gate.Config{Network: programNetwork(config.Policy), CAPEM: config.CA, Programs: true}),
		outputs:     newOutputs(config.StateDir),
		freeing:     make(chan struct{}, 8),
	}
	secrets := make(map[string]fetch.Secret, len(config.Secrets))
	for name, secret := range config.Secrets {
		secrets[name] = fetch.Secret(secret)
	}
	s.web = fetch.New(s.webGate, secrets)
	if s.installation, err = newInstallation(config); err != nil {
		return nil, err
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

func makeStateDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func programNetwork(p policy.Policy) policy.Network {
	if p.NoProgramNetwork {
		return policy.Network{Public: policy.PublicNone}
	}
	return p.Network
}

// enter counts a call as active, unless the session is closed.
func (s *Session) enter() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.active.Add(1)
	return true
}

// Close ends every call and job, and waits until their sandboxes are gone.
// Spill files and figures stay until they expire.
func (s *Session) Close() error {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.active.Wait()
	s.jobs.close()
	s.webGate.Close()
	s.programGate.Close()
	s.outputs.close()
	return nil
}
