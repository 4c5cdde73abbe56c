package engine

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/docker/cli/cli/config/configfile"
	clicontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/go-connections/tlsconfig"

	"github.com/glovebox-sh/glovebox/internal/usertext"
)

// An endpoint is where an engine may be listening.
type endpoint struct {
	host   string
	origin string             // what chose it, for errors
	tls    *tlsconfig.Options // nil for none
}

// Sockets returns the Unix sockets at which an engine may be listening on this
// machine: the chosen one and the well-known ones. They need not exist.
func Sockets() []string {
	hosts := wellKnown()
	if e, _ := chosen(""); e != nil {
		hosts = append(hosts, e.host)
	}
	var paths []string
	for _, host := range hosts {
		if path, ok := strings.CutPrefix(host, "unix://"); ok {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// chosen returns the engine that the user picked, or nil if they picked none.
func chosen(host string) (*endpoint, error) {
	if host != "" {
		return fromHost(host, "glovebox's settings"), nil
	}
	if host := strings.TrimSpace(os.Getenv("DOCKER_HOST")); host != "" {
		return fromHost(host, "DOCKER_HOST"), nil
	}
	name, origin := os.Getenv("DOCKER_CONTEXT"), "DOCKER_CONTEXT"
	if name == "" {
		origin = ConfigPath()
		config, err := Config()
		if err != nil {
			return nil, fmt.Errorf("cannot tell which engine to use: %w; mend the file, or set DOCKER_HOST", err)
		}
		name = config.CurrentContext
	}
	if name == "" || name == "default" {
		return nil, nil
	}
	return fromContext(name, origin)
}

func fromHost(host, origin string) *endpoint {
	if !strings.Contains(host, "://") {
		host = "tcp://" + host
	}
	e := &endpoint{host: host, origin: origin}
	if verify := os.Getenv("DOCKER_TLS_VERIFY") != ""; verify || os.Getenv("DOCKER_TLS") != "" {
		e.tls = tlsFiles(cmp.Or(os.Getenv("DOCKER_CERT_PATH"), configDir()), !verify)
	}
	return e
}

// fromContext looks a context up in the Docker CLI's store.
func fromContext(name, origin string) (*endpoint, error) {
	const kind = "docker" // a context may have endpoints for other programs too
	contexts := store.New(filepath.Join(configDir(), "contexts"), store.NewConfig(nil,
		store.EndpointTypeGetter(kind, func() any { return new(clicontext.EndpointMetaBase) })))
	metadata, err := contexts.GetMetadata(name)
	docker, _ := metadata.Endpoints[kind].(clicontext.EndpointMetaBase)
	if err == nil && docker.Host == "" {
		err = errors.New("it names no engine")
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the Docker context %q, named by %s: %w; "+
			"choose another with `docker context use`", name, origin, err)
	}
	e := &endpoint{host: docker.Host, origin: fmt.Sprintf("the Docker context %q", name)}
	if dir := filepath.Join(contexts.GetStorageInfo(name).TLSPath, kind); exists(dir) || docker.SkipTLSVerify {
		e.tls = tlsFiles(dir, docker.SkipTLSVerify)
	}
	return e, nil
}

func tlsFiles(dir string, insecure bool) *tlsconfig.Options {
	optional := func(name string) string {
		if path := filepath.Join(dir, name); exists(path) {
			return path
		}
		return ""
	}
	return &tlsconfig.Options{
		CAFile: optional("ca.pem"), CertFile: optional("cert.pem"), KeyFile: optional("key.pem"),
		InsecureSkipVerify: insecure, ExclusiveRootPools: true,
	}
}

// wellKnown lists where engines listen when nobody has told them otherwise.
func wellKnown() []string {
	if runtime.GOOS == "windows" {
		const pipe = "npipe:////./pipe/"
		return []string{pipe + "docker_engine", pipe + "dockerDesktopLinuxEngine", pipe + "podman-machine-default"}
	}
	home, _ := os.UserHomeDir()
	run := cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), fmt.Sprintf("/run/user/%d", os.Getuid()))
	var hosts []string
	for _, place := range [][2]string{
		{"/var/run", "docker.sock"},
		{home, ".docker/run/docker.sock"},
		{home, ".docker/desktop/docker.sock"},
		{home, ".colima/default/docker.sock"},
		{home, ".config/colima/default/docker.sock"},
		{home, ".orbstack/run/docker.sock"},
		{home, ".rd/docker.sock"},
		{run, "docker.sock"},
		{run, "podman/podman.sock"},
		{"/run", "podman/podman.sock"},
		{home, ".local/share/containers/podman/machine/podman.sock"},
	} {
		if filepath.IsAbs(place[0]) {
			hosts = append(hosts, "unix://"+filepath.Join(place[0], place[1]))
		}
	}
	return hosts
}

func configDir() string {
	if dir := os.Getenv("DOCKER_CONFIG"); dir != "" {
		return dir
	}
	// With no home folder, never look in the working directory: it may be a
	// workspace, which programs can write to.
	home, _ := os.UserHomeDir()
	return filepath.Join(cmp.Or(home, "/"), ".docker")
}

// ConfigPath returns the path of the Docker CLI's config.
func ConfigPath() string { return filepath.Join(configDir(), "config.json") }

// Config reads the Docker CLI's config. As for the CLI, one that is absent or not ours to read counts as empty.
func Config() (*configfile.ConfigFile, error) {
	config := new(configfile.ConfigFile)
	data, _ := os.ReadFile(ConfigPath())
	data = bytes.TrimSpace(usertext.Decode(data))
	if len(data) == 0 {
		return config, nil
	}
	if err := json.Unmarshal(data, config); err != nil {
		return nil, fmt.Errorf("%s: %w", ConfigPath(), err)
	}
	return config, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
