// Package config reads the operator's settings from flags and the TOML file.
//
// A setting is a field of [Run] or [Settings], a line in flags.go, and its use in plugin.go. Its flag is its key with
// hyphens, and the code that reads, overlays and suggests keys finds it by that name.
package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// Run holds the settings of a run, which a tenant's table may set for that tenant alone.
type Run struct {
	Image   string `toml:"image"`
	Runtime string `toml:"runtime"`
	Python  string `toml:"python"`

	Workspace string   `toml:"workspace"`
	Mode      string   `toml:"mode"`
	Read      []string `toml:"read"`
	Write     []string `toml:"write"`
	Hide      []string `toml:"hide"`
	Env       []string `toml:"env"`
	Undo      bool     `toml:"undo"`
	KeepHome  bool     `toml:"keep_home"`

	AllowNet   []string `toml:"allow_net"`
	DenyNet    []string `toml:"deny_net"`
	PublicNet  string   `toml:"public_net"`
	ProgramNet bool     `toml:"program_net"`
	FakeIP     bool     `toml:"fake_ip"`
	ProxyDNS   bool     `toml:"proxy_dns"`
	CAFile     string   `toml:"ca_file"`

	Memory     size     `toml:"memory"`
	CPUs       float64  `toml:"cpus"`
	Pids       int      `toml:"pids"`
	Disk       size     `toml:"disk"`
	Timeout    duration `toml:"timeout"`
	MaxTimeout duration `toml:"max_timeout"`
	MaxJobTime duration `toml:"max_job_time"`

	Tools   []string `toml:"tools"`
	Pool    int      `toml:"pool"`
	Preload []string `toml:"preload"`

	Packages      bool     `toml:"packages"`
	PackageIndex  string   `toml:"package_index"`
	AllowPackage  []string `toml:"allow_package"`
	PackageBuilds bool     `toml:"package_builds"`
	Requirements  string   `toml:"requirements"`
	Project       bool     `toml:"project"`
	ProjectGroup  []string `toml:"project_group"`
}

// Settings has a field for each key at the top level of the config.
type Settings struct {
	Run

	Backend  string `toml:"backend"`
	StateDir string `toml:"state_dir"`
	MaxMode  string `toml:"max_mode"`
	AuditLog string `toml:"audit_log"`
	Fork     bool   `toml:"fork"`

	FullEnforcement bool `toml:"full_enforcement"`

	Publish []string `toml:"publish"`

	Listen      string   `toml:"listen"`
	TLSCert     string   `toml:"tls_cert"`
	TLSKey      string   `toml:"tls_key"`
	BehindProxy bool     `toml:"behind_proxy"`
	MaxRunning  int      `toml:"max_running"`
	MaxQueued   int      `toml:"max_queued"`
	DrainTime   duration `toml:"drain_time"`
	Peers       []string `toml:"peers"`

	Languages  map[string]plugin.Language `toml:"languages"`
	Secrets    map[string]Secret          `toml:"secrets"`
	Tenants    map[string]Tenant          `toml:"tenants"`
	Kubernetes Kubernetes                 `toml:"kubernetes"`

	// File is the config file, whether or not it exists.
	File string `toml:"-"`
	// NoHints is copied from [Flags.NoHints].
	NoHints bool `toml:"-"`
	// OneShot says that the process makes one call, and then exits.
	OneShot bool `toml:"-"`
	// Agent, if set, names the agent that is run whole. It gets a lasting home of its own, and higher limits.
	Agent string `toml:"-"`
	// listed names the flags that would replace a list of the config's, if they were added with no + before the value.
	listed []string
	// lines says which keys the file has, and where.
	lines keyLines
	// locate names a key as the operator gave it: as a flag, or with its file and line.
	locate func(key string) string
}

// A Secret is a [secrets.NAME] table.
type Secret struct {
	Env      string   `toml:"env"`
	File     string   `toml:"file"`
	Hosts    []string `toml:"hosts"`
	Header   string   `toml:"header"`
	Prefix   *string  `toml:"prefix"`
	Programs bool     `toml:"programs"`
	Allow    []string `toml:"allow"`
}

// A Tenant is a [tenants.NAME] table.
type Tenant struct {
	Run
	Access

	Admin      bool     `toml:"admin"`
	Secrets    []string `toml:"secrets"`
	MaxRunning int      `toml:"max_running"`
	AllMetrics bool     `toml:"all_metrics"`
}

// Kubernetes is the [kubernetes] table.
type Kubernetes struct {
	Kubeconfig    string `toml:"kubeconfig"`
	Namespace     string `toml:"namespace"`
	Claim         string `toml:"claim"`
	Mount         string `toml:"mount"`
	RuntimeClass  string `toml:"runtime_class"`
	NetworkPolicy bool   `toml:"network_policy"`
	// Peers is a label selector for the Pods that are replicas of this server.
	Peers string `toml:"peers"`
}

// A size is a number of bytes, written as 512MiB or 2g.
type size struct{ bytes int64 }

func (s *size) Set(text string) (err error) {
	if s.bytes, err = units.RAMInBytes(strings.TrimSpace(text)); err != nil || s.bytes < 4<<10 {
		s.bytes = -1
		return fmt.Errorf("%q is not a size of 4KiB or more; give it with a unit, such as 512MiB or 2GiB", text)
	}
	return nil
}

// UnmarshalText leaves a bad size negative for check to find, since the decoder would not say where it stands.
func (s *size) UnmarshalText(text []byte) error { _ = s.Set(string(text)); return nil }
func (s *size) String() string                  { return "" }
func (s *size) Type() string                    { return "SIZE" }

// TakeMemory returns the limit on memory, for use as a submission's. It raises the setting itself to at least the
// default, so that compilers and judges are not held to the submission's limit.
func (s *Settings) TakeMemory() string {
	limit := s.Memory.bytes
	usual, _ := policy.Policy{}.Limits()
	s.Memory.bytes = max(limit, usual)
	return fmt.Sprint(limit)
}

// A duration is written as 30s or 5m. Zero may be given, and differs from nothing.
type duration struct {
	time.Duration
	set bool
}

func (d *duration) Set(text string) (err error) {
	d.set = true
	d.Duration, err = time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
	if err != nil || d.Duration < 0 {
		d.Duration = -1
		return fmt.Errorf("%q %s", text, notATime)
	}
	return nil
}

const notATime = "is not a length of time; give it with a unit, such as 30s or 5m"

// UnmarshalText leaves a bad duration negative, as that of size does.
func (d *duration) UnmarshalText(text []byte) error { _ = d.Set(string(text)); return nil }
func (d *duration) String() string                  { return "" }
func (d *duration) Type() string                    { return "TIME" }

// None reports whether zero was given.
func (d duration) None() bool { return d.set && d.Duration == 0 }
