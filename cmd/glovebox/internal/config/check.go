package config

import (
	"fmt"
	"go/token"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// Backends lists the values of --backend.
var Backends = []string{"auto", "container", "native", "docker", "oci", "kubernetes"}

const needsContainer = "needs a container backend; drop it or use --backend container"

// An errorList gathers all that is wrong with some settings, so that one attempt shows it all.
type errorList struct {
	locate func(key string) string
	all    []error
}

func (c *errorList) addIf(wrong bool, key, format string, args ...any) {
	if wrong {
		c.all = append(c.all, fmt.Errorf("%s %s", c.locate(key), fmt.Sprintf(format, args...)))
	}
}

// add records err, which may be nil.
func (c *errorList) add(key string, err error) { c.addIf(err != nil, key, "%v", err) }

// check finds bad values. It serves the top level, and each tenant's view of it.
func (s *Settings) check(c *errorList) {
	c.addIf(!slices.Contains(Backends, s.Backend), "backend",
		"%q is not a backend; use auto, container, native, docker (which is also for Podman), oci or kubernetes",
		s.Backend)
	c.addIf(s.Backend == "native" && s.Runtime != "", "runtime", needsContainer)
	_, registries := s.allowed()
	for _, name := range registries {
		c.addIf(!slices.Contains(plugin.RegistryNames(), name), "allow_net",
			"%.40q names no registry; use %s", name, strings.Join(plugin.RegistryNames(), ", "))
	}
	c.addIf(s.Memory.bytes != 0 && s.Memory.bytes < 16<<20, "memory",
		"must be 16MiB or more, with a unit, such as 512MiB or 2GiB")
	c.addIf(s.Disk.bytes < 0, "disk", "must be 4KiB or more, with a unit, such as 500MiB or 10GiB")
	for key, d := range map[string]duration{
		"timeout": s.Timeout, "max_timeout": s.MaxTimeout, "max_job_time": s.MaxJobTime, "drain_time": s.DrainTime,
	} {
		c.addIf(d.Duration < 0, key, notATime)
	}
	c.addIf(len(s.Publish) > 0 && s.Listen != "", "publish", "would let tenants reach each other's programs; "+
		"it cannot be used with --listen")

	c.addIf(s.CPUs != 0 && !(s.CPUs >= 0.01 && s.CPUs <= 4096), "cpus", "must be between 0.01 and 4096")
	c.addIf(s.Pids != 0 && (s.Pids < 8 || s.Pids > 1<<22), "pids", "must be between 8 and 4194304")
	c.addIf(s.Pool < 0 || s.Pool > 256, "pool", "must be between 0 and 256")
	c.addIf(s.MaxRunning < 0, "max_running", "cannot be negative")
	c.addIf(s.MaxQueued < 0, "max_queued", "cannot be negative")
	c.addIf(s.MaxTimeout.None(), "max_timeout", "cannot be 0; give a time such as 1h")
	c.addIf(s.MaxTimeout.Duration > 0 && s.Timeout.Duration > s.MaxTimeout.Duration, "timeout",
		"%v is above --max-timeout, %v; lower the one or raise the other", s.Timeout.Duration, s.MaxTimeout.Duration)
	// The list is nil only if it was left out.
	c.addIf(s.Tools != nil && len(s.Tools) == 0, "tools", "is empty; name the tools to offer, or leave it out for all")
	for _, name := range s.Tools {
		c.addIf(!slices.Contains(plugin.ToolNames(), name), "tools",
			"%q is not a tool; they are %s", name, strings.Join(plugin.ToolNames(), ", "))
	}
	for _, peer := range s.Peers {
		_, port, _ := net.SplitHostPort(peer)
		_, err := strconv.ParseUint(port, 10, 16)
		c.addIf(err != nil, "peers", "%q must be a name and a port, such as glovebox-peers:8080", peer)
	}
	for _, module := range s.Preload {
		// Python's names are spelled as Go's are.
		isBad := func(part string) bool { return !token.IsIdentifier(part) && !token.IsKeyword(part) }
		c.addIf(slices.ContainsFunc(strings.Split(module, "."), isBad), "preload", "%q is not a module's name; "+
			"give one for each --preload, as in --preload pandas --preload matplotlib.pyplot", module)
	}
}

// parsed returns the value that a key's text stands for, or the zero value if it is empty.
func parsed[T any](c *errorList, key, text string, parse func(string) (T, error)) (value T) {
	if text != "" {
		var err error
		value, err = parse(text)
		c.add(key, err)
	}
	return value
}

func parsedRules(c *errorList, key string, texts []string) (rules []policy.Rule) {
	for _, text := range texts {
		rule, err := policy.ParseRule(text)
		c.add(key, err)
		rules = append(rules, rule)
	}
	return rules
}
