package guest

import (
	"embed"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/internal/environ"
)

// Options are what a guest is told as it starts. They are the same for every program that it might be given.
type Options struct {
	// Proxy offers programs a proxy, whose connections come to Request.Proxy.
	Proxy bool
	// Preload lists the modules to import before the request comes.
	Preload []string
	// Env holds NAME=value pairs for programs. The supervisor never has them in its own environment.
	Env []string
	// MorePath lists folders to put at the end of programs' PATH.
	MorePath []string
	// CPUs is what os.cpu_count reports, and so the size of a pool by default. Zero means the host's count.
	CPUs int
	// Zone is the time zone of programs, as [HostZone] gives it. Nil means UTC.
	Zone []byte
}

// The prefixes of the variables that the guest takes out of its environment: its own, and those for programs.
const (
	guestPrefix   = "GLOVEBOX_GUEST_"
	programPrefix = "GLOVEBOX_ENV_"
)

//go:embed py/*.py
var sources embed.FS

// modules returns the source of the module that loads the others, and a variable for each module.
var modules = sync.OnceValues(func() (boot string, env []string) {
	entries, _ := sources.ReadDir("py")
	for _, entry := range entries {
		text, _ := sources.ReadFile("py/" + entry.Name())
		name := strings.TrimSuffix(entry.Name(), ".py")
		env = append(env, guestPrefix+strings.ToUpper(name)+"="+string(text))
		if name == "gb_boot" {
			boot = string(text)
		}
	}
	return boot, env
})

// Command returns the argv and environment that start the guest.
func Command(options Options) (argv, env []string) {
	boot, env := modules()
	network := "direct"
	if options.Proxy {
		network = "proxy"
	}
	argv = append([]string{"python3", "-X", "utf8", "-u", "-c", boot, "supervise", network}, options.Preload...)

	env = append(slices.Clip(env), "LANG=C.UTF-8")
	if len(options.Zone) > 0 {
		env = append(env, guestPrefix+"ZONE="+encodeZone(options.Zone))
	}
	if len(options.MorePath) > 0 {
		env = append(env, guestPrefix+"PATH="+strings.Join(options.MorePath, string(os.PathListSeparator)))
	}
	var defaults []string
	if options.CPUs > 0 {
		defaults = append(defaults, "PYTHON_CPU_COUNT="+strconv.Itoa(options.CPUs))
	}
	for _, entry := range environ.Merge(defaults, options.Env) {
		env = append(env, programPrefix+entry)
	}
	return argv, env
}
