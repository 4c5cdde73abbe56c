// Package config reads the operator's settings from flags and the TOML file.
package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"
)

// Settings has a field for each config key. A key's flag is its name with hyphens.
type Settings struct {
	Backend   string `toml:"backend"`
	Image     string `toml:"image"`
	Runtime   string `toml:"runtime"`
	Python    string `toml:"python"`
	Workspace string `toml:"workspace"`
	StateDir  string `toml:"state_dir"`

	Mode    string   `toml:"mode"`
	MaxMode string   `toml:"max_mode"`
	Read    []string `toml:"read"`
	Write   []string `toml:"write"`
	Hide    []string `toml:"hide"`
	Env     []string `toml:"env"`

	AllowNet   []string `toml:"allow_net"`
	DenyNet    []string `toml:"deny_net"`
	PublicNet  string   `toml:"public_net"`
	ProgramNet bool     `toml:"program_net"`
	FakeIP     bool     `toml:"fake_ip"`
	CAFile     string   `toml:"ca_file"`

	Memory     size     `toml:"memory"`
	CPUs       float64  `toml:"cpus"`
	Pids       int      `toml:"pids"`
	Timeout    duration `toml:"timeout"`
	MaxTimeout duration `toml:"max_timeout"`

	Pool    int      `toml:"pool"`
	Preload []string `toml:"preload"`

	Packages      bool     `toml:"packages"`
	PackageIndex  string   `toml:"package_index"`
	AllowPackage  []string `toml:"allow_package"`
	PackageBuilds bool     `toml:"package_builds"`
	Requirements  string   `toml:"requirements"`

	AuditLog string `toml:"audit_log"`

	Listen      string `toml:"listen"`
	TLSCert     string `toml:"tls_cert"`
	TLSKey      string `toml:"tls_key"`
	BehindProxy bool   `toml:"behind_proxy"`
	MaxRunning  int    `toml:"max_running"`
	MaxQueued   int    `toml:"max_queued"`

	Secrets    map[string]Secret `toml:"secrets"`
	Tenants    map[string]Tenant `toml:"tenants"`
	Kubernetes Kubernetes        `toml:"kubernetes"`

	// File is the config file, whether or not it exists.
	File string `toml:"-"`
}

// A Secret is a [secrets.NAME] table.
type Secret struct {
	Env    string   `toml:"env"`
	File   string   `toml:"file"`
	Hosts  []string `toml:"hosts"`
	Header string   `toml:"header"`
	Prefix *string  `toml:"prefix"`
}

// A Tenant is a [tenants.NAME] table.
type Tenant struct {
	TokenFile  string   `toml:"token_file"`
	TokenEnv   string   `toml:"token_env"`
	Workspace  string   `toml:"workspace"`
	Mode       string   `toml:"mode"`
	AllowNet   []string `toml:"allow_net"`
	Secrets    []string `toml:"secrets"`
	MaxRunning int      `toml:"max_running"`
	AllMetrics bool     `toml:"all_metrics"`
}

// Kubernetes is the [kubernetes] table.
type Kubernetes struct {
	Kubeconfig   string `toml:"kubeconfig"`
	Namespace    string `toml:"namespace"`
	Claim        string `toml:"claim"`
	Mount        string `toml:"mount"`
	RuntimeClass string `toml:"runtime_class"`
}

// Flags holds what was given on the command line.
type Flags struct {
	given Settings
	sets  []*pflag.FlagSet
}

// Register adds the flags that every command shares.
func (fl *Flags) Register(f *pflag.FlagSet) {
	s := &fl.given
	fl.sets = append(fl.sets, f)
	f.SortFlags = false
	f.StringVar(&s.File, "config", "", "config `FILE` (default: $GLOVEBOX_CONFIG, or glovebox/config.toml in your config folder)")
	f.StringVar(&s.Backend, "backend", "auto", "`NAME`: auto, container, native, docker, oci or kubernetes")
	f.StringVar(&s.Image, "image", "", "any container `IMAGE` with python3 (default: the one that 'image build' makes)")
	f.StringVar(&s.Runtime, "runtime", "", "container runtime `NAME`, such as runsc or crun")
	f.StringVar(&s.Python, "python", "", "the interpreter's `PATH` or name (default python3)")
	f.StringVar(&s.Workspace, "workspace", "", "the `FOLDER` that programs see (default: the current one)")
	f.StringVar(&s.Mode, "mode", "", "`MODE`: read-only, workspace-write (the default, except for batch) or danger-full-access")
	f.StringVar(&s.MaxMode, "max-mode", "", "the widest `MODE` that an escalation may reach")
	f.StringArrayVar(&s.Read, "read", nil, "another `PATH` that programs can read (repeatable)")
	f.StringArrayVar(&s.Write, "write", nil, "another `PATH` that workspace-write opens (repeatable)")
	f.StringArrayVar(&s.Hide, "hide", nil, "a workspace `PATH` that programs cannot read or change (repeatable)")
	f.StringArrayVar(&s.Env, "env", nil, "pass `NAME[=VALUE]` to programs (repeatable)")
	f.StringArrayVar(&s.AllowNet, "allow-net", nil, "allow a `RULE`: host, *.host, address or CIDR, with an optional :port (repeatable)")
	f.StringArrayVar(&s.DenyNet, "deny-net", nil, "deny a `RULE`, whatever else allows it (repeatable)")
	f.StringVar(&s.PublicNet, "public-net", "http_request", "`WHO` may reach any public address: none, http_request or all")
	f.BoolVar(&s.ProgramNet, "program-net", true, "with =false, network rules serve http_request alone")
	f.BoolVar(&s.FakeIP, "fake-ip", false, "accept DNS answers from 198.18.0.0/15, as fake-IP VPNs give")
	f.StringVar(&s.CAFile, "ca-file", "", "also trust the certificates in this PEM `FILE`")
	f.Var(&s.Memory, "memory", "memory for one run (default 2GiB)")
	f.Float64Var(&s.CPUs, "cpus", 0, "`CORES` for one run (default: all)")
	f.IntVar(&s.Pids, "pids", 0, "`N` processes and threads for one run (default 512)")
	f.Var(&s.Timeout, "timeout", "time for a program that names none; 0 for no limit on the command line (default 1m)")
	f.Var(&s.MaxTimeout, "max-timeout", "the longest time that a call may ask for (default 10m)")
	f.IntVar(&s.Pool, "pool", 2, "`N` spare sandboxes for serve and batch")
	f.StringArrayVar(&s.Preload, "preload", nil, "a `MODULE` that spares import ahead (repeatable)")
	f.BoolVar(&s.Packages, "packages", true, "with =false, no package is ever installed")
	f.StringVar(&s.PackageIndex, "package-index", "", "the `URL` that packages come from (default: PyPI)")
	f.StringArrayVar(&s.AllowPackage, "allow-package", nil, "install only packages so `NAME`d (repeatable)")
	f.BoolVar(&s.PackageBuilds, "package-builds", false, "let the installer build packages that have no wheel")
	f.StringVar(&s.Requirements, "requirements", "", "a workspace `FILE` of requirements for every program")
	f.StringVar(&s.AuditLog, "audit-log", "", "append a JSON line to `FILE` when a call starts and ends")
	f.StringVar(&s.StateDir, "state-dir", "", "the `FOLDER` for caches and spill files (default: glovebox in your cache folder)")
}

// RegisterServer adds the flags of the team server.
func (fl *Flags) RegisterServer(f *pflag.FlagSet) {
	s := &fl.given
	fl.sets = append(fl.sets, f)
	f.StringVar(&s.Listen, "listen", "", "serve the config's tenants over HTTP at `ADDR`, not MCP on stdio")
	f.StringVar(&s.TLSCert, "tls-cert", "", "the server's certificate `FILE`")
	f.StringVar(&s.TLSKey, "tls-key", "", "the server's key `FILE`")
	f.BoolVar(&s.BehindProxy, "behind-proxy", false, "allow plain HTTP beyond loopback, because a proxy in front does TLS")
	f.IntVar(&s.MaxRunning, "max-running", 0, "`N` programs at once, for all tenants together (default: twice the cores)")
	f.IntVar(&s.MaxQueued, "max-queued", 0, "`N` calls that may wait before the answer is 429 (default 128)")
}

// A size is a number of bytes, written as 512MiB or 2g.
type size struct{ bytes int64 }

func (s *size) Set(text string) (err error) {
	if s.bytes, err = units.RAMInBytes(strings.TrimSpace(text)); err != nil || s.bytes < 16<<20 {
		return fmt.Errorf("%q is not a size that Python can run in; give 16MiB or more, with a unit, such as 512MiB or 2GiB", text)
	}
	return nil
}

func (s *size) UnmarshalText(text []byte) error { return s.Set(string(text)) }
func (s *size) String() string                  { return "" }
func (s *size) Type() string                    { return "SIZE" }

// A duration is written as 30s or 5m. Zero may be given, and differs from nothing.
type duration struct {
	time.Duration
	set bool
}

func (d *duration) Set(text string) (err error) {
	d.set = true
	if d.Duration, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", ""))); err != nil || d.Duration < 0 {
		return fmt.Errorf("%q is not a length of time; give it with a unit, such as 30s or 5m", text)
	}
	return nil
}

func (d *duration) UnmarshalText(text []byte) error { return d.Set(string(text)) }
func (d *duration) String() string                  { return "" }
func (d *duration) Type() string                    { return "TIME" }

// None reports whether zero was given.
func (d duration) None() bool { return d.set && d.Duration == 0 }
