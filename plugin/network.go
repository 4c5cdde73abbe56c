package plugin

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/plugin/internal/ports"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/registry"
)

// RegistryNames lists what [Config.Registries] may hold.
func RegistryNames() []string { return registry.Names() }

// resolveRegistries returns what programs need for all of the config's registries.
func (s *Session) resolveRegistries() (all registry.Access, err error) {
	c := s.config
	resolver := registry.Resolver{
		StateDir: s.workspace.StateDir, Gate: gate.Config{Network: c.Policy.Network, CAPEM: c.CA},
	}
	for _, path := range c.Policy.Write {
		real, _ := hostpath.Resolve(path)
		resolver.Writable = append(resolver.Writable, real)
	}
	// A server whose calls each name a workspace may have been started in the home folder.
	own, _ := os.UserHomeDir()
	if own, _ = hostpath.Resolve(own); c.Policy.Workspace != "." || !hostpath.Within(s.workspace.Root, own) {
		resolver.Writable = append(resolver.Writable, s.workspace.Root)
	}
	for _, name := range c.Registries {
		access, err := resolver.Resolve(context.Background(), name)
		if err != nil {
			return all, refusal.Invalid.Errorf("--allow-net: %w", err)
		}
		all.Hosts, all.Env = append(all.Hosts, access.Hosts...), append(all.Env, access.Env...)
		if access.CargoConfig != "" {
			all.CargoConfig = access.CargoConfig
		}
	}
	return all, nil
}

// newPortRegistry returns the registry of runs that may listen. Only those of this machine's user are open to other
// processes.
func (s *Session) newPortRegistry() *ports.Registry {
	if s.config.Apart || s.config.Tenant != "" {
		return &ports.Registry{}
	}
	return &ports.Registry{Dir: filepath.Join(s.workspace.StateDir, "ports")}
}

// programSecrets names the secrets that programs can use.
func (c Config) programSecrets() (names []string) {
	for name, secret := range c.Secrets {
		if secret.Programs {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
