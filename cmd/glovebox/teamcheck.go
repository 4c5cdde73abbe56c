package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/policy"
)

// parallelTrials is how many trial programs run at once.
const parallelTrials = 4

// checkTeam is serve --check. Beyond what start-up does, it runs a program in each tenant's own workspace.
func checkTeam(flags *config.Flags, s *config.Settings) error {
	if s.Listen == "" {
		s.Listen = "127.0.0.1:0" // The address may be left to the real command line.
	}
	if _, err := listenAddress(s); err != nil {
		return err
	}
	h, err := newTeamHost(flags, s)
	if err != nil {
		return err
	}
	ctx, tenants := interruptible(), h.current.Load().team.Tenants
	if probe := h.probes()[auditProbe]; probe != nil {
		if err := probe(ctx); err != nil {
			return fmt.Errorf("cannot write the audit log, so every call would be refused: %w; correct audit_log", err)
		}
	}
	if err := tryImages(ctx, h.current.Load(), nil); err != nil {
		return err
	}
	if err := tryAll(ctx, s.StateDir, tenants, "", nil); err != nil {
		return err
	}
	_, err = fmt.Printf("%s is valid, and a program ran for each tenant (%d)\n", s.File, len(tenants))
	return err
}

// checkWorkspaces refuses a workspace that programs could not enter. One that is already served is passed over: a
// tenant can close its own, which must not hold up the others' reloads.
func checkWorkspaces(next, served *teamSetup) error {
	var problems []error
	for _, tc := range next.team.Tenants {
		name, workspace := tc.Config.Tenant, tc.Settings.Workspace
		if served != nil && served.settings.Tenants[name].Workspace == workspace {
			continue
		}
		if !canEnter(workspace) {
			problems = append(problems, fmt.Errorf("%s %s cannot be entered by user %d, "+
				"as whom programs run; give it to that user with chown, and chmod u+rwx it",
				next.settings.Locate("tenants", name, "workspace"), workspace, fileowner.For(workspace).UID))
		}
	}
	return errors.Join(problems...)
}

// canEnter reports whether programs could list a folder and open what is in it.
func canEnter(path string) bool {
	folder, err := os.Open(path + string(filepath.Separator) + ".")
	if err != nil {
		return false
	}
	defer folder.Close()
	// Root opens anything, but its programs run as the folder's owner, with no privilege.
	info, err := folder.Stat()
	return err == nil && (os.Getuid() != 0 || info.Mode()&0o500 == 0o500)
}

// tryImages starts Python in each image that has not been tried. It uses a workspace of its own, so that nothing in a
// tenant's can keep the server from starting.
func tryImages(ctx context.Context, setup *teamSetup, tried []config.TenantConfig) error {
	stateDir := setup.settings.StateDir
	workspace, tenantsState := filepath.Join(stateDir, "trial", "workspace"), filepath.Join(stateDir, "tenants")
	if err := cmp.Or(os.MkdirAll(workspace, 0o700), os.MkdirAll(tenantsState, 0o700)); err != nil {
		return fmt.Errorf("cannot use the state folder: %w; name another with --state-dir", err)
	}
	var unseen []string
	if setup.settings.Backend == "native" {
		// Its image is this machine's system folders, in which any change to the config may have put something.
		tried, unseen = nil, append(slices.Clone(setup.base.Private), tenantsState)
		for _, tc := range setup.team.Tenants {
			unseen = append(append(unseen, tc.Settings.Workspace), tc.Settings.Write...)
		}
		for i, path := range unseen {
			_, unseen[i], _ = hostpath.Trace(path)
		}
	}
	if err := tryAll(ctx, stateDir, onePerImage(setup.team.Tenants, tried), workspace, unseen); err != nil {
		return fmt.Errorf("--listen needs a container backend that works (glovebox doctor says more): %w", err)
	}
	return nil
}

// onePerImage returns a tenant for each pair of a backend and an image that the tenants use, and the tried do not.
func onePerImage(tenants, tried []config.TenantConfig) (chosen []config.TenantConfig) {
	type use struct {
		backend config.BackendKey
		image   string
	}
	seen := map[use]bool{}
	for _, tc := range tried {
		seen[use{tc.BackendKey, tc.Config.Image}] = true
	}
	for _, tc := range tenants {
		if key := (use{tc.BackendKey, tc.Config.Image}); !seen[key] {
			seen[key] = true
			chosen = append(chosen, tc)
		}
	}
	return chosen
}

// tryAll runs a program that changes nothing under each tenant's settings: in workspace, or else in the tenant's.
func tryAll(
	ctx context.Context, stateDir string, tenants []config.TenantConfig, workspace string, unseen []string,
) error {
	var trials errgroup.Group
	trials.SetLimit(parallelTrials)
	problems := make([]error, len(tenants))
	for i, tc := range tenants {
		c := tc.Config
		c.StateDir, c.Policy.Mode = filepath.Join(stateDir, "trial", "state"), policy.ReadOnly
		if workspace != "" {
			c.Policy.Workspace, c.Policy.Hide, c.Policy.Write = workspace, nil, nil
		}
		trials.Go(func() error {
			if _, err := runTrialProgram(ctx, c, tenantTrial, unseen...); err != nil {
				problems[i] = fmt.Errorf("[tenants.%s]: %w", c.Tenant, err)
			}
			return nil
		})
	}
	_ = trials.Wait()
	return errors.Join(problems...)
}

// tenantTrial lists the workspace, and fails if it can see one of the paths that it is given.
const tenantTrial = `import os, sys
os.listdir()
for path in filter(os.path.exists, sys.argv[1:]):
    sys.exit(f"every tenant could see {path}; move it out of the system's folders")`
