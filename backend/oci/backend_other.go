//go:build !linux

package oci

import (
	"context"
	"errors"

	"github.com/glovebox-sh/glovebox/backend"
)

var errNotLinux = errors.New("the oci backend needs Linux; " +
	"install Docker Desktop, Colima or Podman and use --backend docker")

type unsupported struct{}

func newBackend(Options) backend.Backend { return unsupported{} }

func (unsupported) Check(context.Context, string) (backend.Info, error) {
	return backend.Info{}, errNotLinux
}

func (unsupported) Start(context.Context, backend.Spec) (backend.Process, error) {
	return nil, errNotLinux
}
