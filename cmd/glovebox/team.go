package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
	"github.com/glovebox-sh/glovebox/plugin"
)

// A teamHost keeps a server in step with the operator's files.
type teamHost struct {
	flags  *config.Flags
	server *server.Server
	// current is what was last applied.
	current atomic.Pointer[teamSetup]
	// backends outlive a reload, since the tenants that it leaves alone go on using them.
	backends map[config.BackendKey]backend.Backend
	watcher  fileWatcher
	// ownCertificates holds each certificate that this server has had, since replicas do not all reload at once.
	ownCertificates sync.Map
}

// A teamSetup is all that is read from the operator's files.
type teamSetup struct {
	settings *config.Settings
	// base is the top level's config.
	base        plugin.Config
	team        server.Team
	certificate *tls.Certificate
}

func newTeamHost(flags *config.Flags, s *config.Settings) (*teamHost, error) {
	h := &teamHost{flags: flags, backends: map[config.BackendKey]backend.Backend{}}
	flags.PinFile(s.File) // To a reload, a config that has gone is then an error, and not one with no tenants.
	h.watcher.follow(s.Sources())
	setup, err := h.read(s)
	if err != nil {
		return nil, err
	}
	h.install(setup)
	return h, nil
}

func (h *teamHost) install(setup *teamSetup) {
	if setup.certificate != nil {
		h.ownCertificates.Store(string(setup.certificate.Certificate[0]), true)
	}
	h.current.Store(setup)
}

func serveTeam(flags *config.Flags, s *config.Settings) error {
	// One channel takes both signals to stop, so that none can fall between two handlers and kill us.
	stops, reloads := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(stops, os.Interrupt, syscall.SIGTERM)
	signal.Notify(reloads, syscall.SIGHUP)
	ignoreSuspend()
	stopped, stop := context.WithCancel(context.Background())
	forced, force := context.WithCancel(context.Background())
	go func() {
		<-stops
		stop()
		<-stops
		force()
	}()

	h, err := newTeamHost(flags, s)
	if err != nil {
		return err
	}
	listener, url, err := h.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := h.start(stopped); err != nil {
		return err
	}
	failed := make(chan error, 1)
	go func() { failed <- h.server.Serve(listener) }()
	slog.Info("listening", "url", url, "tenants", len(s.Tenants))

	for ticks := time.Tick(watchInterval); err == nil && stopped.Err() == nil; {
		select {
		case <-reloads:
			h.reload(stopped)
		case <-ticks:
			if h.watcher.changed() {
				h.reload(stopped)
			}
		case err = <-failed:
		case <-stopped.Done():
		}
	}
	limit := h.current.Load().settings.DrainTime.Duration
	slog.Info("draining; a second signal ends the runs at once", "limit", limit)
	ctx, cancel := context.WithTimeout(forced, limit)
	defer cancel()
	h.server.Close(ctx)
	return err
}

// start tries the backend, and makes the server.
func (h *teamHost) start(ctx context.Context) error {
	setup := h.current.Load()
	if err := tryImages(ctx, setup, nil); err != nil {
		return err
	}
	h.server = server.New(server.Options{
		Version:     buildVersion(),
		Audit:       setup.base.Audit,
		AnyHost:     setup.settings.BehindProxy || setup.certificate != nil,
		BehindProxy: setup.settings.BehindProxy,
		Probes:      h.probes(),
		Fork:        setup.settings.Fork,
		Peers:       h.peers(),
	})
	setMemoryLimit(setup.team)
	return h.server.Apply(setup.team)
}

func (h *teamHost) read(s *config.Settings) (setup *teamSetup, err error) {
	setup = &teamSetup{settings: s}
	if s.Backend == "native" && !s.FullEnforcement {
		return nil, errors.New("--listen needs a container backend; use --backend container, docker, oci or " +
			"kubernetes, or add --full-enforcement if tenants may read this machine's system folders")
	}
	if (s.TLSCert == "") != (s.TLSKey == "") {
		return nil, errors.New("--tls-cert and --tls-key go together; give both")
	}
	if s.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert and --tls-key must be a matching pair of PEM files: %w", err)
		}
		setup.certificate = &pair
	}
	if setup.base, err = sessionConfig(s); err != nil {
		return nil, err
	}
	tenants, err := s.Team(setup.base)
	if err != nil {
		return nil, err
	}
	for i, tc := range tenants {
		if h.backends[tc.BackendKey] == nil {
			h.backends[tc.BackendKey] = newBackend(s.Backend, tc.Settings)
		}
		tenants[i].Config.Backend = h.backends[tc.BackendKey]
	}
	setup.team = server.Team{Tenants: tenants, MaxRunning: s.MaxRunning, MaxQueued: s.MaxQueued, CA: setup.base.CA}
	return setup, checkWorkspaces(setup, h.current.Load())
}

// setMemoryLimit keeps the copies that large calls leave behind from doubling the
// heap. The limit is soft: past it the collector works harder, and nothing fails.
func setMemoryLimit(team server.Team) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	spares := 0
	for _, tc := range team.Tenants {
		spares += tc.Pool
	}
	debug.SetMemoryLimit(int64(120+2*team.MaxRunning+2*spares+team.MaxQueued/8) << 20)
}

func listenAddress(s *config.Settings) (*net.TCPAddr, error) {
	address, err := net.ResolveTCPAddr("tcp", s.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen takes an address and a port, such as 127.0.0.1:8080: %w", err)
	}
	if s.TLSCert == "" && !s.BehindProxy && !address.IP.IsLoopback() {
		return nil, fmt.Errorf("on %s, tokens would cross the network in plain HTTP; give --tls-cert and --tls-key, "+
			"or --behind-proxy if a proxy in front does TLS, or listen on 127.0.0.1", s.Listen)
	}
	return address, nil
}

func (h *teamHost) listen() (_ net.Listener, url string, err error) {
	setup := h.current.Load()
	address, err := listenAddress(setup.settings)
	if err != nil {
		return nil, "", err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; give --listen another address", err)
	}
	if setup.certificate == nil {
		return listener, "http://" + listener.Addr().String(), nil
	}
	newest := func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return h.current.Load().certificate, nil }
	return tls.NewListener(listener, &tls.Config{GetCertificate: newest}), "https://" + listener.Addr().String(), nil
}
