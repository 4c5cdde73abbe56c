package main

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"github.com/glovebox-sh/glovebox/backend/kubernetes"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
)

// peers returns nil for a server that has no replicas.
func (h *teamHost) peers() *server.Peers {
	setup := h.current.Load()
	s := setup.settings
	if len(s.Peers) == 0 && s.Kubernetes.Peers == "" {
		return nil
	}
	if setup.certificate == nil {
		return server.NewPeers(peerFinder(s), nil)
	}
	// A replica is reached by an address that no certificate names. It proves itself by having our own key instead.
	return server.NewPeers(peerFinder(s), &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if _, ours := h.ownCertificates.Load(string(state.PeerCertificates[0].Raw)); !ours {
				return errors.New("the replica's certificate is not this server's")
			}
			return nil
		},
	})
}

// peerFinder returns the function that lists the replicas' addresses, each with its port.
func peerFinder(s *config.Settings) func(context.Context) ([]string, error) {
	type source struct {
		port   string
		lookUp func(context.Context) ([]string, error)
	}
	var sources []source
	for _, name := range s.Peers {
		host, port, _ := net.SplitHostPort(name)
		lookUp := func(ctx context.Context) ([]string, error) { return net.DefaultResolver.LookupHost(ctx, host) }
		sources = append(sources, source{port, lookUp})
	}
	if k := s.Kubernetes; k.Peers != "" {
		_, port, _ := net.SplitHostPort(s.Listen)
		cluster := kubernetes.Options{Kubeconfig: k.Kubeconfig, Namespace: k.Namespace}
		sources = append(sources, source{port, kubernetes.PodAddresses(cluster, k.Peers)})
	}
	return func(ctx context.Context) (addresses []string, problems error) {
		for _, each := range sources {
			found, err := each.lookUp(ctx)
			problems = errors.Join(problems, err)
			for _, ip := range found {
				addresses = append(addresses, net.JoinHostPort(ip, each.port))
			}
		}
		return addresses, problems
	}
}
