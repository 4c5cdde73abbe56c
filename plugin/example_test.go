//go:build linux

package plugin_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/native"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// This embeds glovebox: a read-only session whose sandboxes are started ahead.
// For containers, use docker.New or oci.New in place of native.New.
func Example() {
	state, err := os.MkdirTemp("", "glovebox")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(state)

	pool := backend.NewPool(native.New(native.Options{StateDir: state}), backend.PoolOptions{Size: 2})
	defer pool.Close()
	session, err := plugin.New(plugin.Config{
		Policy:   policy.Policy{Workspace: ".", Mode: policy.ReadOnly},
		Backend:  pool,
		StateDir: state,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	session.Warm(nil)

	program := plugin.PythonArgs{Code: "print(6 * 7); raise SystemExit(3)"}
	result, err := session.Python(context.Background(), plugin.Caller{}, program)
	if err != nil {
		log.Fatal(err)
	}
	// A model would be given result.Text.
	run := result.Value
	fmt.Print(run.Stdout.Text, "exit code ", *run.ExitCode)
	// Output:
	// 42
	// exit code 3
}
