package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// drainTime must leave room in the grace period of deploy/server.yaml for freeing sandboxes.
const drainTime = 30 * time.Second

// A teamHost keeps a server in step with the operator's files.
type teamHost struct {
	flags       *config.Flags
	settings    *config.Settings // as last applied
	server      *server.Server
	backends    map[[2]string]backend.Backend
	certificate atomic.Pointer[tls.Certificate]
}

func serveTeam(flags *config.Flags, s *config.Settings) error {
	stopped, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)

	if s.Backend == "native" {
		return errors.New("--listen needs a container backend, and native is not one; use --backend container, docker, oci or kubernetes")
	}
	h := &teamHost{flags: flags, settings: s, backends: map[[2]string]backend.Backend{}}
	base, team, certificate, err := h.readTeam(s)
	if err != nil {
		return err
	}
	h.certificate.Store(certificate)
	listener, err := h.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := tryBackend(stopped, base); err != nil {
		return fmt.Errorf("--listen needs a container backend that works (glovebox doctor says more): %w", err)
	}
	h.server = server.New(server.Options{Version: buildVersion(), Audit: base.Audit, AnyHost: s.BehindProxy || certificate != nil})
	if err := h.server.Apply(team); err != nil {
		return err
	}
	limitGarbage(team)
	failed := make(chan error, 1)
	go func() { failed <- h.server.Serve(listener) }()
	slog.Info("listening", "url", map[bool]string{false: "http://", true: "https://"}[certificate != nil]+listener.Addr().String(), "tenants", len(team.Members))

	for err == nil && stopped.Err() == nil {
		select {
		case <-reloads:
			h.reload()
		case err = <-failed:
		case <-stopped.Done():
		}
	}
	hurried, stopAgain := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stopAgain()
	ctx, cancel := context.WithTimeout(hurried, drainTime)
	defer cancel()
	slog.Info("draining; a second signal ends the runs at once", "limit", drainTime)
	h.server.Close(ctx)
	return err
}

// readTeam reads all that a reload can change.
func (h *teamHost) readTeam(s *config.Settings) (base plugin.Config, team server.Team, certificate *tls.Certificate, err error) {
	if (s.TLSCert == "") != (s.TLSKey == "") {
		return base, team, nil, errors.New("--tls-cert and --tls-key go together; give both")
	} else if s.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
		if err != nil {
			return base, team, nil, fmt.Errorf("--tls-cert and --tls-key must be a matching pair of PEM files: %w", err)
		}
		certificate = &pair
	}
	team = server.Team{MaxRunning: s.MaxRunning, MaxQueued: s.MaxQueued}
	if base, err = sessionConfig(s); err == nil {
		team.Members, err = s.Team(base)
	}
	for i, m := range team.Members {
		team.Members[i].Config.Backend = h.backendFor(m.Settings)
	}
	base.Backend = h.backendFor(s)
	return base, team, certificate, err
}

// backendFor returns the one backend of all tenants that have the same runtime and interpreter.
func (h *teamHost) backendFor(s *config.Settings) backend.Backend {
	key := [2]string{s.Runtime, s.Python}
	if h.backends[key] == nil {
		h.backends[key] = newBackend(s.Backend, s)
	}
	return h.backends[key]
}

// limitGarbage keeps the copies that large calls leave behind from doubling the
// heap. The limit is soft: past it the collector works harder, and nothing fails.
func limitGarbage(team server.Team) {
	if os.Getenv("GOMEMLIMIT") == "" {
		sandboxes := team.MaxRunning
		for _, m := range team.Members {
			sandboxes += m.Pool
		}
		debug.SetMemoryLimit(int64(120+2*sandboxes+team.MaxQueued/8) << 20)
	}
}

func (h *teamHost) listen() (net.Listener, error) {
	s := h.settings
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen takes an address and a port, such as 127.0.0.1:8080: %w", err)
	}
	if s.TLSCert == "" && !s.BehindProxy && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("on %s, tokens would cross the network in plain HTTP; give --tls-cert and --tls-key, "+
			"or --behind-proxy if a proxy in front does TLS, or listen on 127.0.0.1", s.Listen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w; give --listen another address", err)
	}
	if s.TLSCert == "" {
		return listener, nil
	}
	return tls.NewListener(listener, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return h.certificate.Load(), nil },
	}), nil
}

// tryBackend starts Python under the operator's settings. It uses a workspace of
// its own, so that nothing in a tenant's can keep the server from starting.
func tryBackend(ctx context.Context, c plugin.Config) error {
	workspace := filepath.Join(c.StateDir, "trial", "workspace")
	if err := os.MkdirAll(workspace, 0o700); err != nil {
		return fmt.Errorf("cannot use the state folder: %w; name another with --state-dir", err)
	}
	c.StateDir, c.Tenant = filepath.Join(c.StateDir, "trial", "state"), "trial"
	c.Policy.Workspace, c.Policy.Mode, c.Policy.Hide = workspace, policy.ReadOnly, nil
	c.Audit, c.Preload, c.Packages = nil, nil, plugin.Packages{Off: true}
	session, err := plugin.New(c)
	if err != nil {
		return err
	}
	defer session.Close()
	result, err := session.Call(ctx, plugin.Call{Tool: "python", Arguments: []byte(`{"code": "pass", "timeout_ms": 60000}`)})
	if err != nil {
		return err
	}
	var ran struct{ ExitCode *int }
	if json.Unmarshal(result.JSON, &ran) != nil || ran.ExitCode == nil || *ran.ExitCode != 0 {
		return fmt.Errorf("an empty program failed: %s", result.Text)
	}
	return nil
}

func (h *teamHost) reload() {
	s, err := h.flags.Load()
	if err == nil {
		err = h.apply(s)
	}
	if err == nil {
		slog.Info("reloaded", "tenants", len(s.Tenants))
		return
	}
	// A mistake elsewhere in the file must not keep a token alive.
	if s == nil {
		s = h.settings
	}
	h.server.Keep(func(name string) string {
		token, _ := s.Tenants[name].Token()
		return token
	})
	slog.Error("the reload failed, so the old settings stay, except for tokens that were removed or changed", "error", err)
}

func (h *teamHost) apply(s *config.Settings) error {
	fixed := func(s *config.Settings) any {
		return [...]any{s.Listen, s.TLSCert == "", s.BehindProxy, s.Backend, s.Runtime, s.Python, s.StateDir, s.AuditLog, s.Kubernetes}
	}
	if fixed(s) != fixed(h.settings) {
		return errors.New("listen, the use of TLS, behind_proxy, backend, runtime, python, state_dir, audit_log and [kubernetes] change only with a restart")
	}
	_, team, certificate, err := h.readTeam(s)
	if err == nil {
		err = h.server.Apply(team)
	}
	if err == nil {
		h.settings = s
		limitGarbage(team)
		h.certificate.Store(certificate)
	}
	return err
}
