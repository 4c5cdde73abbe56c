package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/kubernetes"
)

const auditProbe = "the audit log"

// probes returns what /readyz tries.
func (h *teamHost) probes() map[string]func(context.Context) error {
	setup := h.current.Load()
	probes := map[string]func(context.Context) error{
		"the state folder": func(context.Context) error { return tryWriting(setup.settings.StateDir) },
		"the backend": func(ctx context.Context) error {
			// One tenant's image is enough to reach the engine. A missing image is fetched when it is needed.
			c := h.current.Load().team.Tenants[0].Config
			if _, err := c.Backend.Check(ctx, c.Image); !errors.Is(err, backend.ErrNoImage) {
				return err
			}
			return nil
		},
	}
	if k := setup.settings.Kubernetes; setup.settings.Backend == "kubernetes" {
		// There Check starts a Pod, which is too much for a probe, and would fail whenever the quota is in full use.
		cluster := kubernetes.Options{Kubeconfig: k.Kubeconfig, Namespace: k.Namespace}
		listServers := kubernetes.PodAddresses(cluster, "app.kubernetes.io/component=server")
		probes["the backend"] = func(ctx context.Context) error {
			_, err := listServers(ctx)
			return err
		}
	}
	if path := setup.settings.AuditLog; filepath.IsAbs(path) {
		probes[auditProbe] = func(context.Context) error {
			// The log may be writable in a folder that is not, so only a lack of room counts there.
			err := tryWriting(filepath.Dir(path))
			if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
				return err
			}
			_, err = setup.base.Audit.Write(nil)
			return err
		}
	}
	return probes
}

// tryWriting finds out whether a folder's disk takes a new file.
func tryWriting(dir string) error {
	file, err := os.CreateTemp(dir, ".ready")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(make([]byte, 16<<10))
	return errors.Join(err, file.Close())
}
