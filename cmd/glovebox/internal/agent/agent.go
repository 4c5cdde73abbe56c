// Package agent knows what each agent application needs to run whole in a sandbox. That knowledge is data, a file in
// presets for each, which is laid under the operator's own settings.
package agent

import (
	"cmp"
	"embed"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/policy"
)

// Names are the applications' commands.
var Names = []string{"claude", "codex", "gemini", "opencode", "dsh"}

//go:embed presets
var presets embed.FS

// dummyKey is what the application holds in place of its key.
const dummyKey = "glovebox-hidden"

// terminalVariables tell an application what its terminal can do.
var terminalVariables = []string{"TERM", "COLORTERM", "COLORFGBG", "TERM_PROGRAM", "TERM_PROGRAM_VERSION", "NO_COLOR"}

// A Preset is one application's needs.
type Preset struct {
	// Name is its command, and Text the preset as it is written.
	Name, Text string `toml:"-"`
	// Title is its name for people, and Package its name on npm.
	Title, Package string
	// Args come before the user's, and Env is as the setting. They turn off its own sandbox and its calls home.
	Args, Env []string
	// Unless lists the commands and flags that Args do not go with. If the user gives one, Args are left out.
	Unless []string
	// Setup is a script that runs first. It runs inside, since the host never touches a home that programs write.
	Setup string
	// Bare is added if the user gives it no arguments.
	Bare struct{ Args, Publish []string }
	// API lists the services that it can use. The first whose key is set is taken.
	API   []api
	Login struct {
		Hosts, Env []string
		How        string
	}
}

type api struct {
	// Versions, if set, is a regular expression for the versions of the application that can use it.
	Versions string
	// Key and BaseURL name variables. Header carries the key, and is by default Authorization.
	Key, Header string
	BaseURL     string `toml:"base_url"`
	DefaultURL  string `toml:"default_url"`
	// In Args and Env, {url} stands for the base URL as the application must give it.
	Args, Env []string
}

// Load returns the preset of that name.
func Load(name string) (*Preset, error) {
	name = strings.ToLower(name)
	text, err := presets.ReadFile("presets/" + name + ".toml")
	if err != nil {
		return nil, fmt.Errorf("there is no agent %.40q; choose from %s, or run another with glovebox exec",
			name, strings.Join(Names, ", "))
	}
	p := &Preset{Name: name, Text: string(text)}
	return p, toml.NewDecoder(strings.NewReader(p.Text)).DisallowUnknownFields().Decode(p)
}

// Apply adds the application's needs to s, and returns the command that runs it with the user's args.
// With login it gets no key, and may reach the hosts at which it logs in.
func (p *Preset) Apply(s *config.Settings, args []string, login bool) ([]string, error) {
	program, version, err := p.find(s)
	if err != nil {
		return nil, err
	}
	if len(args) == 0 {
		args = p.Bare.Args
		if len(s.Publish) == 0 {
			s.Publish = p.Bare.Publish
		}
	}
	own := p.Args
	for _, arg := range args {
		if name, _, _ := strings.Cut(arg, "="); slices.Contains(p.Unless, name) {
			own = nil
		}
	}
	s.Env = slices.Concat(terminalVariables, p.Env, s.Env)
	if login {
		s.AllowNet, s.Env = slices.Concat(s.AllowNet, p.Login.Hosts), slices.Concat(p.Login.Env, s.Env)
		return p.command(program, slices.Concat(own, args)), nil
	}
	var keys []string
	for _, api := range p.API {
		if !regexp.MustCompile(api.Versions).MatchString(version) {
			continue
		}
		if keys = append(keys, api.Key); strings.TrimSpace(os.Getenv(api.Key)) != "" {
			more, err := api.apply(s)
			return p.command(program, slices.Concat(own, more, args)), err
		}
	}
	return nil, fmt.Errorf("%s has no way to log in; set %s, which stays outside the sandbox, or pass --login "+
		"to use an account", p.Title, strings.Join(slices.Compact(keys), " or "))
}

// apply has the gate add the key to the application's requests, and returns the arguments that send them there.
func (a api) apply(s *config.Settings) (args []string, err error) {
	base, err := url.Parse(cmp.Or(strings.TrimSpace(os.Getenv(a.BaseURL)), a.DefaultURL))
	// The URL goes into the application's own JSON or TOML, where it must not need escaping.
	if err != nil || !config.SafeForKeys(base) || base.User != nil || strings.ContainsAny(base.String(), `"\`) {
		return nil, fmt.Errorf("%s must be an https:// URL, or an http:// one on localhost, with no password; "+
			"correct it, or unset it for %s", a.BaseURL, a.DefaultURL)
	}
	port := cmp.Or(base.Port(), map[string]string{"http": "80", "https": "443"}[base.Scheme])
	host, err := policy.ParseEndpoint(base.Hostname(), port)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.BaseURL, err)
	}
	s.AllowNet = append(s.AllowNet, host.String())
	if s.Secrets == nil {
		s.Secrets = map[string]config.Secret{}
	}
	s.Secrets[a.Key] = config.Secret{Env: a.Key, Hosts: []string{host.String()}, Header: a.Header, Programs: true}

	// The gate can add a key only to a plain request, which it then sends on over HTTPS.
	base.Scheme, base.Host = "http", strings.TrimSuffix(host.String(), ":443")
	inside := strings.TrimSuffix(base.String(), "/")
	fill := func(texts []string) (filled []string) {
		for _, text := range texts {
			filled = append(filled, strings.ReplaceAll(text, "{url}", inside))
		}
		return filled
	}
	own := slices.DeleteFunc(s.Env, func(entry string) bool { return entry == a.Key })
	s.Env = slices.Concat(fill(a.Env), own, []string{a.Key + "=" + dummyKey, a.BaseURL + "=" + inside})
	return fill(a.Args), nil
}

// command runs Setup, and then the application.
func (p *Preset) command(program string, args []string) []string {
	return append([]string{"sh", "-c", p.Setup + `exec "$@"`, "sh", program}, args...)
}
