package config

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/auditlog"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// Plugin turns the settings into a session's config, all but its backends.
func (s *Settings) Plugin() (plugin.Config, error) {
	found := &errorList{locate: s.locate}
	c := s.runConfig(found)
	c.StateDir, c.Private, c.Publish = s.StateDir, s.Private(), s.publishedPorts(found)
	c.Secrets = map[string]plugin.Secret{}
	for _, name := range slices.Sorted(maps.Keys(s.Secrets)) {
		found.locate = func(key string) string { return s.Locate("secrets", name, key) }
		c.Secrets[name] = s.Secrets[name].resolve(found)
	}
	if s.AuditLog == "-" && s.Listen == "" {
		return c, errors.New("--audit-log - is for serve --listen only, " +
			"since other commands answer on stdout; name a file")
	}
	if s.AuditLog != "" {
		c.Audit = auditlog.New(s.AuditLog)
	}
	if s.AuditLog != "-" {
		c.AuditPath = s.AuditLog
	}
	return c, errors.Join(found.all...)
}

// runConfig returns the part of a session's config that comes from [Run], and so may differ for each tenant.
func (s *Settings) runConfig(found *errorList) plugin.Config {
	c := plugin.Config{
		Policy:    s.policy(found),
		CA:        parsed(found, "ca_file", s.CAFile, readCertificates),
		Listed:    s.listed,
		Languages: s.Languages,
		Image:     s.Image,
		Preload:   s.Preload,
		Tools:     s.Tools,
		NoUndo:    !s.Undo,
		Packages: plugin.Packages{
			Off:          !s.Packages,
			Index:        s.PackageIndex,
			Allow:        s.AllowPackage,
			Builds:       s.PackageBuilds,
			Requirements: s.Requirements,
			Project:      s.Project,
			Groups:       s.ProjectGroup,
		},
	}
	_, c.Registries = s.allowed()
	if s.KeepHome {
		c.Home = func(context.Context) string { return s.Agent + " in " + s.Image }
	}
	return c
}

// CheckWorkspace refuses a workspace that is too wide to be had by accident.
func (s *Settings) CheckWorkspace() error {
	if s.Workspace != "" {
		return nil
	}
	return CheckFolder("the current folder", ".")
}

// CheckFolder refuses a folder as a workspace that nobody named, if it holds too much. what says whose choice it was.
func CheckFolder(what, folder string) error {
	here, _ := filepath.EvalSymlinks(absolute(".", folder))
	home, _ := os.UserHomeDir()
	if home, _ = filepath.EvalSymlinks(home); filepath.Dir(here) == here || hostpath.Within(here, home) {
		return fmt.Errorf("%s, %s, would show programs your home folder or the whole disk; "+
			"change to a project's folder, or name the workspace with --workspace", what, here)
	}
	return nil
}

func (s *Settings) policy(found *errorList) policy.Policy {
	allowed, _ := s.allowed()
	p := policy.Policy{
		Workspace:        cmp.Or(s.Workspace, "."),
		Mode:             parsed(found, "mode", s.Mode, policy.ParseMode),
		MaxMode:          parsed(found, "max_mode", s.MaxMode, policy.ParseMode),
		Read:             s.Read,
		Write:            s.Write,
		Hide:             s.Hide,
		NoProgramNetwork: !s.ProgramNet,
		FullEnforcement:  s.FullEnforcement,
		Memory:           s.Memory.bytes,
		CPUs:             s.CPUs,
		Pids:             s.Pids,
		WholeAgent:       s.Agent != "",
		Disk:             s.Disk.bytes,
		Timeout:          s.Timeout.Duration,
		MaxTimeout:       s.MaxTimeout.Duration,
		Network: policy.Network{
			Allow: parsedRules(found, "allow_net", allowed), Deny: parsedRules(found, "deny_net", s.DenyNet),
			Public: parsed(found, "public_net", s.PublicNet, policy.ParsePublic),
			FakeIP: s.FakeIP, ProxyDNS: s.ProxyDNS,
		},
	}
	for _, entry := range s.Env {
		if strings.Contains(entry, "=") {
			p.Env = append(p.Env, entry)
		} else if value, ok := os.LookupEnv(entry); ok {
			p.Env = append(p.Env, entry+"="+value)
		}
	}
	return p
}

// allowed sorts allow_net into rules and the names of registries.
func (s *Settings) allowed() (rules, registries []string) {
	for _, text := range s.AllowNet {
		if name := strings.ToLower(strings.TrimSpace(text)); strings.HasPrefix(name, "@") {
			registries = append(registries, name)
		} else {
			rules = append(rules, text)
		}
	}
	return rules, registries
}

// publishedPorts returns the value of [plugin.Config.Publish].
func (s *Settings) publishedPorts(found *errorList) map[uint16]uint16 {
	ports := map[uint16]uint16{}
	for _, text := range s.Publish {
		first, second, isPair := strings.Cut(strings.TrimSpace(text), ":")
		if !isPair {
			second = first
		}
		host, hostErr := strconv.ParseUint(first, 10, 16)
		inside, insideErr := strconv.ParseUint(second, 10, 16)
		found.addIf(hostErr != nil || insideErr != nil || host == 0 || inside == 0, "publish",
			"%.100q is not PORT or HOSTPORT:PORT, each from 1 to 65535, as in 8080:8000", text)
		earlier := ports[uint16(host)]
		found.addIf(earlier != 0 && earlier != uint16(inside), "publish",
			"gives the host's port %d to both %d and %d; change one", host, earlier, inside)
		ports[uint16(host)] = uint16(inside)
	}
	return ports
}

// Private lists the files that a program must not read or change.
func (s *Settings) Private() []string {
	paths := append(s.trustedFiles(), s.File, s.AuditLog, s.TLSKey, s.Kubernetes.Kubeconfig)
	if dir, err := os.UserConfigDir(); err == nil {
		paths = append(paths, filepath.Join(dir, "glovebox"))
	}
	for _, secret := range s.Secrets {
		paths = append(paths, secret.File)
	}
	for _, tenant := range s.Tenants {
		paths = append(append(paths, tenant.TokenFile), tenant.trustedFiles()...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

// Sources lists the files that the settings were read from, or name a value in.
func (s *Settings) Sources() []string {
	paths := []string{s.File, s.TLSCert, s.TLSKey, s.CAFile}
	for _, secret := range s.Secrets {
		paths = append(paths, secret.File)
	}
	for _, tenant := range s.Tenants {
		paths = append(paths, tenant.TokenFile, tenant.CAFile)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// trustedFiles returns the settings that may name a file which decides what runs, or whom it trusts.
func (r *Run) trustedFiles() []string {
	return []string{r.CAFile, strings.TrimPrefix(r.Image, "docker-archive:")}
}

// readCertificates keeps only the certificates of a CA file, since programs get a copy.
func readCertificates(path string) (certificates []byte, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil {
		return nil, fmt.Errorf("%s has no PEM certificate; "+
			"if it is DER, convert it with openssl x509 -inform der", path)
	}
	return certificates, nil
}

func (s Secret) resolve(found *errorList) plugin.Secret {
	secret := plugin.Secret{
		Header: cmp.Or(s.Header, "Authorization"), Programs: s.Programs, Allow: s.Allow,
		Hosts: parsedRules(found, "hosts", s.Hosts),
	}
	if s.Prefix != nil {
		secret.Prefix = *s.Prefix
	} else if strings.EqualFold(secret.Header, "Authorization") {
		secret.Prefix = "Bearer "
	}
	found.addIf(s.Allow != nil && len(s.Allow) == 0, "allow",
		`is empty; list requests such as "GET /v1/models/*", or leave it out for all`)
	found.addIf(len(s.Hosts) == 0, "hosts",
		`is missing; say where the secret may be sent, as hosts = ["api.example.com"]`)
	// A variable that is unset fails only the requests that name this secret.
	var err error
	secret.Value, err = readValue(s.Env, s.File, "env and file")
	found.addIf(err != nil, "value", "cannot be read: %v", err)
	return secret
}

// readValue reads a value from a variable or a file, of which keys names the settings.
func readValue(env, file, keys string) (string, error) {
	if (env == "") == (file == "") {
		return "", fmt.Errorf("give exactly one of %s", keys)
	}
	if env != "" {
		return strings.TrimSpace(os.Getenv(env)), nil
	}
	text, err := readText(file)
	if text = bytes.TrimSpace(text); bytes.ContainsAny(text, "\r\n") {
		return "", fmt.Errorf("%s has several lines; keep the value alone in it", file)
	}
	return string(text), err
}
