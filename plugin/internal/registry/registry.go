// Package registry turns a name such as @npm into network rules for the registry that the user's own tool is set to
// use, and into that setting for programs, without its credentials.
package registry

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	commandTimeout = 30 * time.Second
	// An answer is kept for keepTime, or for retryTime if a registry could not be reached.
	keepTime, retryTime = time.Hour, time.Minute
)

// Names lists the names that there are.
func Names() []string { return slices.Sorted(maps.Keys(tools)) }

// Access is what programs need to use a registry.
type Access struct {
	// Hosts are rules.
	Hosts []string
	// Env has NAME=value pairs.
	Env []string
	// CargoConfig is the text of a config file for Cargo, which takes a mirror from no variable.
	CargoConfig string
}

// A Resolver resolves names for one user.
type Resolver struct {
	// StateDir keeps answers, since npm and pip take many times longer to start than a sandbox does.
	StateDir string
	// Writable lists the folders that programs can change. Nothing in them has a say.
	Writable []string
	// Gate describes the gate through which registries are probed. Its allow rules do not matter.
	Gate gate.Config
}

// A lookup gathers an Access, and is what the state folder keeps of it.
type lookup struct {
	Access
	Expires time.Time

	env        []string
	registries []*url.URL
	err        error
}

func (s *lookup) getenv(name string) string {
	for _, entry := range s.env {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (s *lookup) set(name, value string) {
	if value != "" {
		s.Env = append(s.Env, name+"="+value)
	}
}

// add allows the registry at an address, and returns that address without its credentials.
func (s *lookup) add(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		s.err = errors.New("one of its registries has an address that is not a URL")
		return ""
	}
	u.User, u.RawQuery = nil, ""
	plain := *u
	plain.Scheme = strings.TrimPrefix(u.Scheme, "sparse+")
	if to, err := gate.Endpoint(&plain); err == nil {
		s.registries, s.Hosts = append(s.registries, &plain), append(s.Hosts, to.String())
	}
	return u.String()
}

// Resolve returns the Access for one of the Names.
func (r Resolver) Resolve(ctx context.Context, name string) (Access, error) {
	t, known := tools[name]
	if !known {
		return Access{}, fmt.Errorf("%.40q names no registry; use %s", name, strings.Join(Names(), ", "))
	}
	if home, _ := os.UserHomeDir(); r.writable(home) {
		return Access{}, fmt.Errorf("%s goes by settings in your home folder, which programs can change here; "+
			"name the registry's host instead", name)
	}
	s := &lookup{env: r.environment()}
	argv := r.command(t, s.getenv("PATH"))
	file := filepath.Join(r.StateDir, "registries", name)
	key := r.key(t, argv, s)
	var kept map[string]lookup
	if text, err := os.ReadFile(file); err == nil && json.Unmarshal(text, &kept) == nil &&
		time.Now().Before(kept[key].Expires) {
		return kept[key].Access, nil
	}

	output, err := runTool(ctx, argv, slices.Concat(s.env, t.env))
	if err == nil {
		err = errors.Join(t.parse(output, s), s.err)
	}
	if err != nil {
		return Access{}, fmt.Errorf("cannot learn from %s which registry %s is: %w; name the registry's host instead",
			t.commands[0][0], name, err)
	}
	s.Expires = time.Now().Add(keepTime)
	for _, registry := range s.registries {
		hosts, isPublic := publicDownloads[registry.Host]
		if !isPublic {
			if hosts, err = r.downloadHosts(ctx, t, registry); err != nil {
				s.Expires = time.Now().Add(retryTime)
			}
		}
		s.Hosts = append(s.Hosts, hosts...)
	}
	slices.Sort(s.Hosts)
	s.Hosts = slices.Compact(s.Hosts)
	// A file that is cut short does not parse, and so is made again.
	text, err := json.Marshal(map[string]*lookup{key: s})
	if err == nil && os.MkdirAll(filepath.Dir(file), 0o700) == nil {
		_ = os.WriteFile(file, text, 0o600)
	}
	return s.Access, nil
}

// writable reports whether a program could have had a say in what an absolute path leads to.
func (r Resolver) writable(path string) bool {
	links, real, _ := hostpath.Trace(path)
	return slices.ContainsFunc(r.Writable, func(dir string) bool {
		return hostpath.Within(dir, real) ||
			slices.ContainsFunc(links, func(link hostpath.Link) bool { return hostpath.Within(dir, link.Path) })
	})
}

// environment returns ours, without what points to a place that programs can change.
func (r Resolver) environment() (env []string) {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		paths := filepath.SplitList(value)
		if strings.EqualFold(name, "PATH") {
			paths = slices.DeleteFunc(paths, func(dir string) bool {
				// A project's own programs may be those of a workspace that only a later call names.
				ofProject := strings.Contains(dir, "node_modules") || strings.Contains(dir, ".venv")
				return !filepath.IsAbs(dir) || ofProject || r.writable(dir)
			})
			env = append(env, "PATH="+strings.Join(paths, string(filepath.ListSeparator)))
		} else if !slices.ContainsFunc(r.Writable, func(dir string) bool { return strings.Contains(value, dir) }) &&
			!slices.ContainsFunc(paths, func(path string) bool { return filepath.IsAbs(path) && r.writable(path) }) {
			env = append(env, entry)
		}
	}
	return env
}

// command returns the first of a tool's commands that is installed, or nil.
func (r Resolver) command(t tool, path string) []string {
	for _, argv := range t.commands {
		for _, dir := range filepath.SplitList(path) {
			if program, err := exec.LookPath(filepath.Join(dir, argv[0])); err == nil && !r.writable(program) {
				return append([]string{program}, argv[1:]...)
			}
		}
	}
	return nil
}

// key changes with all that an answer depends on.
func (r Resolver) key(t tool, argv []string, s *lookup) string {
	hash := sha256.New()
	fmt.Fprintln(hash, argv, s.getenv("HOME"), r.Gate.Network.Deny, string(r.Gate.CAPEM))
	for prefix := range strings.FieldsSeq(t.prefixes) {
		for _, entry := range s.env {
			if strings.HasPrefix(strings.ToUpper(entry), prefix) {
				fmt.Fprintln(hash, entry)
			}
		}
	}
	for file := range strings.FieldsSeq(t.files) {
		if info, err := os.Stat(os.Expand(file, s.getenv)); err == nil {
			fmt.Fprintln(hash, file, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

// runTool runs a command, if there is one, away from any project. Its error quotes nothing, for that could be a
// credential.
func runTool(ctx context.Context, argv, env []string) (string, error) {
	if argv == nil {
		return "", nil
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = string(filepath.Separator), env, time.Second
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s failed (%w)", strings.Join(argv, " "), err)
	}
	return string(output), nil
}

// Rules returns the Hosts as rules.
func (a Access) Rules() (rules []policy.Rule) {
	for _, host := range a.Hosts {
		if rule, err := policy.ParseRule(host); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules
}
