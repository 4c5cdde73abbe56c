package config

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// These list the commands on which a flag acts, and in whose help it shows. The others accept it and ignore it.
const (
	runners  = "python exec agent batch grade serve"
	starters = runners + " doctor"
	callers  = runners + " http"
	everyone = starters + " http pull prune changes undo home"
)

// Flags holds what was given on the command line.
type Flags struct {
	// NoHints drops advice for the operator, where stderr goes to a model.
	NoHints bool

	// defaults is what given held before the command line was parsed.
	given, defaults Settings
	groups          []flagGroup
}

// A flagGroup is flags of one topic that act on the same commands.
type flagGroup struct {
	topic    string
	commands []string
	flags    *pflag.FlagSet
}

// Register adds the flags that every command accepts.
func (fl *Flags) Register(to *pflag.FlagSet) {
	s := &fl.given
	defer fl.addGroupsFrom(len(fl.groups), to)

	f := fl.group("Where programs run", starters+" pull home")
	f.StringVar(&s.Backend, "backend", "auto", "`NAME`: auto, container, native, docker, oci or kubernetes")
	f = fl.group("Where programs run", starters+" home")
	f.StringVar(&s.Image, "image", "", "any container `IMAGE` (default: the one that 'image build' makes)")
	f.StringVar(&s.Runtime, "runtime", "", "container runtime `NAME`, such as runsc or crun")
	f.StringVar(&s.Python, "python", "", "the interpreter's `PATH` or name (default python3)")

	f = fl.group("Files", callers+" doctor changes undo home")
	f.StringVar(&s.Workspace, "workspace", "", "the `FOLDER` that programs see (default: the current one)")
	f = fl.group("Files", callers+" undo")
	f.StringVar(&s.Mode, "mode", "",
		"`MODE`: read-only, workspace-write (the default, except for batch) or danger-full-access")
	f.StringArrayVar(&s.Hide, "hide", nil, "a workspace `PATH` that programs cannot read or change (repeatable)")
	f.StringArrayVar(&s.Write, "write", nil, "another `PATH` that workspace-write opens (repeatable)")
	f = fl.group("Files", callers)
	f.BoolVar(&s.Undo, "undo", true, "with =false, no journal is kept of what runs change")
	f = fl.group("Files", runners)
	f.StringArrayVar(&s.Read, "read", nil, "another `PATH` that programs can read (repeatable)")
	f.StringArrayVar(&s.Env, "env", nil, "pass `NAME[=VALUE]` to programs (repeatable)")
	f = fl.group("Files", "python exec agent serve")
	f.BoolVar(&s.KeepHome, "keep-home", true,
		"with =false, as when CI is set, each run gets an empty HOME in place of the workspace's lasting one")
	f = fl.group("Files", "serve")
	f.StringVar(&s.MaxMode, "max-mode", "", "the widest `MODE` that an escalation may reach")

	f = fl.group("Network", callers)
	f.StringArrayVar(&s.AllowNet, "allow-net", nil,
		"allow a `RULE`: host, *.host, address or CIDR, with an optional :port or :8000-8099; "+
			"or your registry: @npm, @go, @pip or @cargo (repeatable)")
	f.StringArrayVar(&s.DenyNet, "deny-net", nil, "deny a `RULE`, whatever else allows it (repeatable)")
	f.StringVar(&s.PublicNet, "public-net", "http_request",
		"`WHO` may reach any public address: none, http_request or all")
	f.BoolVar(&s.FakeIP, "fake-ip", false, "accept DNS answers from 198.18.0.0/15, as fake-IP VPNs give")
	f.BoolVar(&s.ProxyDNS, "proxy-dns", false, "leave it to an upstream proxy to resolve the names that it is given")
	f.StringVar(&s.CAFile, "ca-file", "", "also trust the certificates in this PEM `FILE`")
	f = fl.group("Network", runners)
	f.BoolVar(&s.ProgramNet, "program-net", true, "with =false, network rules serve http_request alone")
	f.StringArrayVar(&s.Publish, "publish", nil,
		"open a program's `[HOSTPORT:]PORT` on this machine's loopback, for a browser (repeatable)")

	f = fl.group("Limits", starters)
	f.BoolVar(&s.FullEnforcement, "full-enforcement", false, "refuse to run where enforcement would be partial")
	f.Var(&s.Memory, "memory", "memory for one run (default 2GiB)")
	f.Float64Var(&s.CPUs, "cpus", 0, "`CORES` for one run (default: all)")
	f.IntVar(&s.Pids, "pids", 0, "`N` processes and threads for one run (default 512)")
	f = fl.group("Limits", callers)
	f.Var(&s.Disk, "disk", "what one run may add to the writable paths (default: no limit)")
	f = fl.group("Limits", runners)
	f.Var(&s.Timeout, "timeout",
		"time for a program that names none; 0 for no limit on the command line (default 1m; none for glovebox exec)")
	f = fl.group("Limits", "batch grade serve")
	f.Var(&s.MaxTimeout, "max-timeout", "the longest time that a call may ask for (default 10m)")

	f = fl.group("Many calls", "batch serve")
	f.StringSliceVar(&s.Tools, "tools", nil, "offer only the tools so `NAME`d (repeatable, or with commas)")
	f.IntVar(&s.Pool, "pool", 2, "`N` spare sandboxes")
	f.StringArrayVar(&s.Preload, "preload", nil, "a `MODULE` that spares import ahead (repeatable)")
	f.BoolVar(&s.Fork, "fork", true, "with =false, no sandbox is forked from a template")

	f = fl.group("Packages", runners)
	f.BoolVar(&s.Packages, "packages", true, "with =false, no package is ever installed")
	f.StringVar(&s.PackageIndex, "package-index", "", "the `URL` that packages come from (default: PyPI)")
	f.StringArrayVar(&s.AllowPackage, "allow-package", nil, "install only packages so `NAME`d (repeatable)")
	f.BoolVar(&s.PackageBuilds, "package-builds", false, "let the installer build packages that have no wheel")
	f.StringVar(&s.Requirements, "requirements", "", "a workspace `FILE` of requirements for every program")
	f.BoolVar(&s.Project, "project", false, "build the project's environment from its lock file or pyproject.toml")
	f.StringArrayVar(&s.ProjectGroup, "project-group", nil,
		"like --project, with the dependency group `NAME` (repeatable)")

	f = fl.group("Glovebox's own files", everyone)
	f.StringVar(&s.File, "config", "",
		"config `FILE` (default: $GLOVEBOX_CONFIG, or glovebox/config.toml in your config folder)")
	f.StringVar(&s.StateDir, "state-dir", "",
		"the `FOLDER` for caches and spill files (default: glovebox in your cache folder)")
	f = fl.group("Glovebox's own files", callers+" undo")
	f.StringVar(&s.AuditLog, "audit-log", "", "append a JSON line to `FILE` when a call starts and ends")
	fl.defaults = *s
}

// RegisterServer adds the flags of the team server.
func (fl *Flags) RegisterServer(to *pflag.FlagSet) {
	s := &fl.given
	defer fl.addGroupsFrom(len(fl.groups), to)

	f := fl.group("Team server", "serve")
	f.StringVar(&s.Listen, "listen", "", "serve the config's tenants over HTTP at `ADDR`, not MCP on stdio")
	f.StringVar(&s.TLSCert, "tls-cert", "", "the server's certificate `FILE`")
	f.StringVar(&s.TLSKey, "tls-key", "", "the server's key `FILE`")
	f.BoolVar(&s.BehindProxy, "behind-proxy", false,
		"allow plain HTTP beyond loopback, because a proxy in front does TLS")
	f.IntVar(&s.MaxRunning, "max-running", 0,
		"`N` programs at once, for all tenants together (default: twice the cores)")
	f.IntVar(&s.MaxQueued, "max-queued", 0, "`N` calls that may wait before the answer is 429 (default 128)")
	f.Var(&s.MaxJobTime, "max-job-time", "end a background job or an interpreter after this long (default: never)")
	f.Var(&s.DrainTime, "drain-time", "how long calls and jobs get to finish after SIGTERM (default 30s)")
	f.StringArrayVar(&s.Peers, "peers", nil,
		"a `HOST:PORT` whose addresses are the replicas of this server (repeatable)")
}

func (fl *Flags) group(topic, commands string) *pflag.FlagSet {
	flags := &pflag.FlagSet{}
	fl.groups = append(fl.groups, flagGroup{topic, strings.Fields(commands), flags})
	return flags
}

func (fl *Flags) addGroupsFrom(first int, to *pflag.FlagSet) {
	for _, group := range fl.groups[first:] {
		to.AddFlagSet(group.flags)
	}
}

// A Topic is a heading in a command's help, with its flags.
type Topic struct {
	Title string
	Flags *pflag.FlagSet
}

// Topics returns the settings that act on a command, in order. With no command it returns them all.
func (fl *Flags) Topics(command string) (topics []Topic) {
	for _, group := range fl.groups {
		if command != "" && !slices.Contains(group.commands, command) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Title != group.topic {
			topics = append(topics, Topic{group.topic, &pflag.FlagSet{}})
		}
		topics[len(topics)-1].Flags.AddFlagSet(group.flags)
	}
	return topics
}

// Lookup returns the flag of that name if it is a setting, and otherwise nil.
func (fl *Flags) Lookup(name string) *pflag.Flag {
	for _, group := range fl.groups {
		if flag := group.flags.Lookup(name); flag != nil {
			return flag
		}
	}
	return nil
}

// PinFile makes each later Load read the config at path, as --config would.
func (fl *Flags) PinFile(path string) { fl.given.File = path }

// has reports whether the command line gave a key's flag.
func (fl *Flags) has(key string) bool {
	flag := fl.Lookup(flagName(key))
	return flag != nil && flag.Changed
}

func flagName(key string) string { return strings.ReplaceAll(key, "_", "-") }
