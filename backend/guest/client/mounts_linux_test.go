package client_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestThousandsOfMounts(t *testing.T) {
	b := native.New(native.Options{StateDir: t.TempDir()})
	if info, err := b.Check(t.Context(), ""); err != nil || !info.Guarantees.Mounts {
		testenv.Absent(t, "the native backend has no mounts here: %v", err)
	}
	workspace := t.TempDir()
	spec := backend.Spec{UID: os.Getuid(), GID: os.Getgid()}
	spec.Workspace = workspace
	spec.Mounts = []backend.Mount{{Path: workspace, Access: backend.ReadWrite}}
	for i := range 2100 {
		path := filepath.Join(workspace, fmt.Sprintf("folder %04d", i))
		if err := os.Mkdir(path, 0o755); err != nil {
			t.Fatal(err)
		}
		spec.Mounts = append(spec.Mounts, backend.Mount{Path: path, Access: backend.ReadOnly})
	}
	sandbox, err := client.Open(t.Context(), b, client.Spec(spec, protocol.Options{}, nil), false)
	if err != nil {
		t.Fatal(err)
	}
	_ = sandbox.Close()
}
