package guest

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// variables are an environment, by name.
type variables map[string]string

func (v variables) list() (entries []string) {
	for name, value := range v {
		entries = append(entries, name+"="+value)
	}
	slices.Sort(entries)
	return entries
}

func (v variables) folders(name string) []string { return filepath.SplitList(v[name]) }

// setFolders sets a search path, in which each folder stands once.
func (v variables) setFolders(name string, lists ...[]string) {
	var folders []string
	for _, folder := range slices.Concat(lists...) {
		if !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	if delete(v, name); len(folders) > 0 {
		v[name] = strings.Join(folders, string(os.PathListSeparator))
	}
}

var (
	proxyVariables = []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}
	trustVariables = []string{
		"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS",
	}
	// startVariables can make an interpreter run other code as it starts.
	startVariables = []string{
		"HOME", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPYCACHEPREFIX", "PYTHONPLATLIBDIR", "PYTHON_PRESITE",
		"GCONV_PATH", "LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH", "DYLD_INSERT_LIBRARIES", "DYLD_LIBRARY_PATH",
	}
)

// setEnvironment works out the programs' variables: the backend's and the image's, and over those the operator's.
func (g *guest) setEnvironment(proxy string) {
	env, images, operators := variables{}, variables{}, variables{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if own, found := strings.CutPrefix(name, protocol.ProgramPrefix); found {
			operators[own] = value
		} else if own, found := strings.CutPrefix(name, protocol.ImagePrefix); found {
			images[own] = value
		} else if name != "" && !strings.HasPrefix(name, protocol.Prefix) {
			env[name] = value
		}
	}
	maps.Copy(env, images)
	g.python = root("").lookPath(pythonName(), slices.DeleteFunc(env.folders("PATH"), g.isChangeable), "/")
	for _, name := range proxyVariables {
		if proxy != "" {
			env[name] = proxy
		}
	}
	if _, chosen := operators["TZ"]; !chosen {
		g.setZone(env)
	}
	// A backend may have put a folder on PYTHONPATH that programs need.
	operators.setFolders("PYTHONPATH", operators.folders("PYTHONPATH"), env.folders("PYTHONPATH"))
	maps.Copy(env, operators)

	path := env.folders("PATH")
	if folder := filepath.Dir(g.python); g.python == "" || slices.Contains(path, folder) {
		env.setFolders("PATH", path, g.MorePath)
	} else if operators["PATH"] != "" {
		env.setFolders("PATH", path, []string{folder}, g.MorePath)
	} else {
		env.setFolders("PATH", []string{folder}, path, g.MorePath)
	}
	if g.Confined && operators["PATH"] == "" {
		env.setFolders("PATH", homeCommands(env["HOME"]), env.folders("PATH"))
	}
	g.env = env
}

func pythonName() string { return cmp.Or(os.Getenv(protocol.PythonEnv), "python3") }

// isChangeable reports whether an earlier program may have had a say in what is at a path.
func (g *guest) isChangeable(path string) bool {
	holds := func(root string) bool { return root != "" && root != "/" && hostpath.Within(root, path) }
	return !filepath.IsAbs(path) || holds(g.Workspace) || slices.ContainsFunc(g.Writable, holds)
}

// startsClean reports whether an interpreter can start without running what a program has written.
func (g *guest) startsClean() bool {
	return !slices.ContainsFunc(startVariables, func(name string) bool {
		return slices.ContainsFunc(g.env.folders(name), g.isChangeable)
	})
}

var localZone = sync.OnceValue(func() []byte {
	data, _ := os.ReadFile("/etc/localtime")
	return data
})

// setZone gives programs the host's time zone, or UTC.
func (g *guest) setZone(env variables) {
	_, hasOwn := env["TZ"]
	zone := g.Zone
	local := localZone()
	switch {
	case runtime.GOOS == "windows":
	case zone.Data == "":
		if !hasOwn && len(local) > 0 && !isUTC(local) {
			env["TZ"] = "UTC"
		}
	case !strings.HasPrefix(zone.Data, "TZif"):
		env["TZ"] = zone.Data
	case !hasOwn && string(local) == zone.Data:
	case zone.Name != "" && hostpath.Exists("/usr/share/zoneinfo/"+zone.Name):
		env["TZ"] = zone.Name // More programs understand a name than a path.
	default:
		if path, err := g.private.write("localtime", []byte(zone.Data), 0o644); err == nil {
			env["TZ"] = ":" + path
		} else {
			// The file's last line is the rule for today's dates.
			rules := strings.TrimSuffix(zone.Data, "\n")
			env["TZ"] = rules[strings.LastIndexByte(rules, '\n')+1:]
		}
	}
}

func isUTC(data []byte) bool {
	location, err := time.LoadLocationFromTZData("", data)
	return err != nil || time.Now().In(location).Format("MST") == "UTC"
}

// activated returns the variables and the interpreter of a program that runs in an Environment. It also returns a note
// if the virtual environment cannot be used.
func (g *guest) activated(e protocol.Environment) (env variables, python, note string) {
	env, python = maps.Clone(g.env), g.python
	if e.IsZero() {
		return env, python, ""
	}
	var commands []string
	for _, folder := range e.Packages {
		commands = append(commands, filepath.Join(folder, "bin"))
	}
	if e.Venv != "" {
		own := filepath.Join(e.Venv, "bin", "python")
		if runtime.GOOS == "windows" {
			own = filepath.Join(e.Venv, "Scripts", "python.exe")
		}
		if isRunnable(g.root.follow(own)) {
			python, env["VIRTUAL_ENV"], commands = own, e.Venv, append(commands, filepath.Dir(own))
		} else {
			real, _ := securejoin.SecureJoin(cmp.Or(string(g.root), string(filepath.Separator)), own)
			real = strings.TrimPrefix(real, string(g.root))
			note = filepath.Base(e.Venv) + " was not used: its interpreter " + real + " is missing or outside the " +
				"sandbox; the operator can add its installation with --read"
		}
	}
	env.setFolders("PATH", commands, env.folders("PATH"))
	sources := slices.DeleteFunc(slices.Clone(e.Sources), func(path string) bool {
		return !hostpath.Exists(g.root.at(path))
	})
	// The operator's PYTHONPATH names the project's own modules too, so it stays ahead of the packages.
	operators := filepath.SplitList(os.Getenv(protocol.ProgramPrefix + "PYTHONPATH"))
	env.setFolders("PYTHONPATH", operators, sources, e.Packages, env.folders("PYTHONPATH"))
	return env, python, note
}

// trust makes programs trust the operator's certificate authority as well as the system's.
func (g *guest) trust(authority []byte) error {
	var bundle []byte
	for _, path := range []string{
		"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/cert.pem",
	} {
		if bundle, _ = os.ReadFile(path); bundle != nil {
			break
		}
	}
	path, err := g.private.write("ca.pem", slices.Concat(bundle, []byte("\n"), authority), 0o644)
	for _, name := range trustVariables {
		g.env[name] = path
	}
	return err
}
