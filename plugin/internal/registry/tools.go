package registry

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// A tool is a package manager, and how to ask it where its packages come from.
type tool struct {
	// commands print its settings. The first that is installed is run, with env added.
	commands [][]string
	env      []string
	// prefixes begin the names of the variables that it obeys, and files hold its settings. An answer is kept until
	// one of them changes.
	prefixes, files string
	// parse reads what the command printed, which is "" if there is none.
	parse func(output string, s *lookup) error
	// probes are paths below a registry that lead to a download, and link is a regexp that finds the next step in a
	// page on the way.
	probes []string
	link   string
}

var tools = map[string]tool{
	"@npm": {
		commands: [][]string{{"npm", "config", "list"}}, env: []string{"npm_config_update_notifier=false"},
		prefixes: "NPM_CONFIG_", files: "$HOME/.npmrc $NPM_CONFIG_USERCONFIG /etc/npmrc", parse: parseNPM,
		probes: []string{"is-number", "is-number/-/is-number-7.0.0.tgz"},
		link:   `"tarball"\s*:\s*"([^"]+)"`,
	},
	"@go": {
		commands: [][]string{{"go", "env", "-json", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"}},
		env:      []string{"GOTOOLCHAIN=local"},
		prefixes: "GO", files: "$HOME/.config/go/env $XDG_CONFIG_HOME/go/env $GOENV", parse: parseGo,
		probes: []string{"golang.org/x/text/@v/v0.3.0.zip"},
	},
	"@pip": {
		commands: [][]string{{"pip3", "config", "list"}, {"pip", "config", "list"}},
		prefixes: "PIP_ UV_", parse: parsePip,
		files: "$HOME/.config/pip/pip.conf $XDG_CONFIG_HOME/pip/pip.conf $HOME/.pip/pip.conf $PIP_CONFIG_FILE " +
			"/etc/pip.conf",
		probes: []string{"pip/", "./"},
		link:   `href="([^"]+)"`,
	},
	"@cargo": {
		// Cargo has no stable way to print its settings.
		commands: [][]string{{"cargo", "-Zunstable-options", "config", "get", "--format", "json"}},
		env:      []string{"RUSTC_BOOTSTRAP=1", "RUSTUP_AUTO_INSTALL=0"},
		prefixes: "CARGO_", parse: parseCargo,
		files:  "$HOME/.cargo/config.toml $HOME/.cargo/config $CARGO_HOME/config.toml $CARGO_HOME/config",
		probes: []string{"config.json"},
		link:   `"dl"\s*:\s*"([^"]+)"`,
	},
}

// publicDownloads gives the second hosts of the public registries, which no tool can name. These are never probed.
var publicDownloads = map[string][]string{
	"registry.npmjs.org": {"registry.yarnpkg.com:443"},
	"proxy.golang.org":   {"storage.googleapis.com:443"},
	"sum.golang.org":     nil,
	"pypi.org":           {"files.pythonhosted.org:443"},
	"index.crates.io":    {"static.crates.io:443"},
}

func parseNPM(output string, s *lookup) error {
	main := cmp.Or(s.getenv("npm_config_registry"), s.getenv("NPM_CONFIG_REGISTRY"), "https://registry.npmjs.org/")
	for line := range strings.Lines(output) {
		key, quoted, _ := strings.Cut(strings.TrimSpace(line), " = ")
		value, err := strconv.Unquote(quoted)
		if err == nil && key == "registry" {
			main = value
		} else if err == nil && strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
			s.set("npm_config_"+key, s.add(value))
		}
	}
	main = s.add(main)
	for _, name := range []string{"npm_config_registry", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER"} {
		s.set(name, main)
	}
	return nil
}

func parseGo(output string, s *lookup) error {
	values := map[string]string{"GOPROXY": cmp.Or(s.getenv("GOPROXY"), "https://proxy.golang.org,direct")}
	if output != "" {
		if err := json.Unmarshal([]byte(output), &values); err != nil {
			return err
		}
	}
	values["GOPROXY"] = regexp.MustCompile(`[^,|]+`).ReplaceAllStringFunc(values["GOPROXY"], func(proxy string) string {
		if proxy = strings.TrimSpace(proxy); proxy == "direct" || proxy == "off" {
			return proxy
		} else if !strings.Contains(proxy, "://") {
			proxy = "https://" + proxy
		}
		return s.add(proxy)
	})
	// The checksum database is a name, perhaps with +KEY, and perhaps a URL after a space.
	if name, address, hasURL := strings.Cut(cmp.Or(values["GOSUMDB"], "sum.golang.org"), " "); hasURL {
		values["GOSUMDB"] = name + " " + s.add(strings.TrimSpace(address))
	} else if host, _, _ := strings.Cut(name, "+"); host != "off" {
		s.add("https://" + host)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		s.set(name, values[name])
	}
	return nil
}

func parsePip(output string, s *lookup) error {
	values := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = strings.ReplaceAll(strings.Trim(value, `'"`), `\n`, " ")
	}
	get := func(key, variable string) string {
		return cmp.Or(s.getenv(variable), values["install."+key], values["global."+key])
	}
	index := s.add(cmp.Or(get("index-url", "PIP_INDEX_URL"), s.getenv("UV_DEFAULT_INDEX"), "https://pypi.org/simple"))
	var extra []string
	for address := range strings.FieldsSeq(get("extra-index-url", "PIP_EXTRA_INDEX_URL")) {
		extra = append(extra, s.add(address))
	}
	s.set("PIP_INDEX_URL", index)
	s.set("UV_DEFAULT_INDEX", index)
	s.set("PIP_EXTRA_INDEX_URL", strings.Join(extra, " "))
	s.set("PIP_TRUSTED_HOST", get("trusted-host", "PIP_TRUSTED_HOST"))
	return nil
}

// cargoConfig is the part of Cargo's settings that says where crates come from. It has no place for a token.
type cargoConfig struct {
	Source     map[string]*cargoSource `json:"source"     toml:"source,omitempty"`
	Registries map[string]*cargoSource `json:"registries" toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `json:"replace-with" toml:"replace-with,omitempty"`
	Registry    string `json:"registry"     toml:"registry,omitempty"`
	Index       string `json:"index"        toml:"index,omitempty"`
}

func parseCargo(output string, s *lookup) error {
	var config cargoConfig
	if err := json.Unmarshal([]byte(cmp.Or(output, "{}")), &config); err != nil {
		return err
	}
	if cratesIO := config.Source["crates-io"]; cratesIO == nil || cratesIO.ReplaceWith == "" {
		s.add("https://index.crates.io")
	}
	for _, sources := range []map[string]*cargoSource{config.Source, config.Registries} {
		maps.DeleteFunc(sources, func(_ string, s *cargoSource) bool { return s == nil || *s == cargoSource{} })
		for _, name := range slices.Sorted(maps.Keys(sources)) {
			sources[name].Registry, sources[name].Index = s.add(sources[name].Registry), s.add(sources[name].Index)
		}
	}
	if len(s.registries) == 0 {
		return errors.New("its crates come from a folder, so show that with --read")
	}
	text, err := toml.Marshal(config)
	s.CargoConfig = string(text) + "\n" // It is never empty, so that it takes the place of an earlier mirror.
	return err
}
