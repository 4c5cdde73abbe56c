package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/docker"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/kubernetes"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/backend/oci"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
)

// newBackend returns the backend of that name. It does no I/O.
func newBackend(name string, s *config.Settings) backend.Backend {
	var b backend.Backend
	switch name {
	case "native":
		return native.New(native.Options{
			Python: s.Python, UserTools: s.Listen == "", // Tenants get nothing of this user's.
			StateDir: s.StateDir, Private: slices.Concat(s.Private(), s.Hide),
		})
	case "docker":
		b = docker.New(docker.Options{
			Runtime: s.Runtime, StateDir: s.StateDir, Progress: os.Stderr, QuickClose: s.OneShot,
		})
	case "oci":
		b = oci.New(oci.Options{Runtime: s.Runtime, StateDir: s.StateDir, Progress: os.Stderr})
	case "kubernetes":
		k := s.Kubernetes
		b = kubernetes.New(kubernetes.Options{
			Kubeconfig:    k.Kubeconfig,
			Namespace:     k.Namespace,
			Claim:         k.Claim,
			Mount:         k.Mount,
			StateDir:      s.StateDir,
			RuntimeClass:  cmp.Or(s.Runtime, k.RuntimeClass),
			NetworkPolicy: k.NetworkPolicy,
		})
	default:
		return &autoBackend{settings: s, lock: make(chan struct{}, 1)}
	}
	if s.Python != "" {
		return withPython{b, s.Python}
	}
	return b
}

// mayUseHost reports whether the settings leave room for a program on the host.
func mayUseHost(s *config.Settings) bool {
	return s.Listen == "" && (s.Backend == "native" || s.Backend == "auto" && s.Runtime == "" && s.Image == "")
}

// withPython runs another of an image's interpreters.
type withPython struct {
	backend.Backend
	python string
}

func (w withPython) Start(ctx context.Context, spec backend.Spec) (backend.Process, error) {
	return w.Backend.Start(ctx, w.command(spec))
}

func (w withPython) command(spec backend.Spec) backend.Spec {
	spec.Env = append(slices.Clip(spec.Env), protocol.PythonEnv+"="+w.python)
	return spec
}

func (w withPython) Template(ctx context.Context, spec backend.Spec) (backend.Template, error) {
	return templateOf(ctx, w.Backend, w.command(spec))
}

// templateOf starts a template on b, if b is a backend that can fork.
func templateOf(ctx context.Context, b backend.Backend, spec backend.Spec) (backend.Template, error) {
	forker, canFork := b.(backend.Forker)
	if !canFork {
		return nil, errors.ErrUnsupported
	}
	return forker.Template(ctx, spec)
}
