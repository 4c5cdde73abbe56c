package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/glovebox-sh/glovebox/policy"
)

// check refuses bad values, each by the flag or the config key that gave it.
func (fl *Flags) check(s *Settings) error {
	given := func(flag string) bool {
		return slices.ContainsFunc(fl.sets, func(set *pflag.FlagSet) bool { return set.Changed(flag) })
	}
	var all []error
	complain := func(wrong bool, flag, format string, args ...any) {
		name := "--" + flag
		if !given(flag) {
			name = s.File + ": " + strings.ReplaceAll(flag, "-", "_")
		}
		if wrong {
			all = append(all, fmt.Errorf("%s %s", name, fmt.Sprintf(format, args...)))
		}
	}
	complain(!slices.Contains([]string{"auto", "container", "native", "docker", "oci", "kubernetes"}, s.Backend), "backend",
		"%q is not a backend; use auto, container, native, docker (which is also for Podman), oci or kubernetes", s.Backend)
	_, err := policy.ParseMode(s.Mode)
	complain(s.Mode != "" && err != nil, "mode", "%v", err)
	_, err = policy.ParseMode(s.MaxMode)
	complain(s.MaxMode != "" && err != nil, "max-mode", "%v", err)
	_, err = policy.ParsePublic(s.PublicNet)
	complain(s.PublicNet != "" && err != nil, "public-net", "%v", err)

	const needsContainer = "needs a container backend; drop it or use --backend container"
	complain(s.Backend == "native" && s.Runtime != "", "runtime", needsContainer)
	complain(s.Backend == "native" && s.Image != "" && given("image"), "image", needsContainer)
	complain(s.CPUs != 0 && !(s.CPUs >= 0.01 && s.CPUs <= 4096), "cpus", "must be between 0.01 and 4096")
	complain(s.Pids != 0 && (s.Pids < 8 || s.Pids > 1<<22), "pids", "must be between 8 and 4194304")
	complain(s.Pool < 0 || s.Pool > 256, "pool", "must be between 0 and 256")
	complain(s.MaxRunning < 0, "max-running", "cannot be negative")
	complain(s.MaxQueued < 0, "max-queued", "cannot be negative")
	complain(s.MaxTimeout.None(), "max-timeout", "cannot be 0; give a time such as 1h")
	complain(s.MaxTimeout.Duration > 0 && s.Timeout.Duration > s.MaxTimeout.Duration, "timeout",
		"%v is above --max-timeout, %v; lower the one or raise the other", s.Timeout.Duration, s.MaxTimeout.Duration)
	for _, module := range s.Preload {
		complain(!regexp.MustCompile(`^[\pL_][\pL\pN_]*(\.[\pL_][\pL\pN_]*)*$`).MatchString(module), "preload",
			"%q is not a module's name; give one for each --preload, as in --preload pandas --preload matplotlib.pyplot", module)
	}
	return errors.Join(all...)
}
