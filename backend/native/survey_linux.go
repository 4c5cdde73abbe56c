package native

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/internal/cgroup"
	"github.com/glovebox-sh/glovebox/backend/internal/fork"
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/interior"
)

// etcNames is what a sandbox sees of /etc besides the files that packages shipped. It is a list of what is safe
// because permissions protect nothing from a sandbox that runs as uid 0.
const etcNames = `ld.so.cache ld.so.conf ld.so.conf.d alternatives localtime timezone os-release debian_version
	locale.alias mime.types magic protocols services fonts terminfo matplotlibrc R/Renviron R/ldpaths
	httpd/mime.types httpd/conf/mime.types apache/mime.types apache2/mime.types
	ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates crypto-policies
	pki/tls/certs pki/tls/cert.pem pki/tls/openssl.cnf pki/ca-trust`

// A host is what a plan needs to know of this machine.
type host struct {
	python python.Install
	// system is what a sandbox may read without a mount.
	system []file
	// env has the system's variables, PATH first, as an image does.
	env []string
	// texts are files that the user's tools need, by their paths in the sandbox.
	texts map[string]string
	// shippedEtc is the folder of package conffiles, if there is one.
	shippedEtc string
	// devices are the device nodes that it may use.
	devices []file
	// top is what is in "/", if that is mounted.
	top []file
	// proc is what is in /proc besides processes and links.
	proc []file
	// isDir says which of the Spec's mounts are folders.
	isDir map[string]bool
	// login names the program's user, where interior.Etc cannot.
	login string
	// terminal is the path of the terminal that was opened for a sandbox with no namespaces, if any.
	terminal string
	// compiled is the path of the guest's compiled modules, if there are any.
	compiled string
	// template is set if the sandbox is to be one.
	template *fork.Layout

	landlock landlock
	group    cgroup.Group
	// ungroup is set if supplementary groups can be left.
	ungroup bool
	// countsProcesses is set if RLIMIT_NPROC would count one sandbox's alone.
	countsProcesses bool
}

// A file is a file, a folder or a symbolic link. No link leads to it.
type file struct {
	path   string
	dir    bool
	target string
}

// survey checks the Spec's mounts, and finds the files that its sandbox needs besides.
func survey(spec backend.Spec, install python.Install, ws python.Workspace, template *fork.Layout) (host, error) {
	h := host{python: install, template: template, isDir: map[string]bool{spec.Home: true}}
	for _, m := range spec.Mounts {
		links, real, info := hostpath.Trace(m.Path)
		switch {
		case len(links) > 0:
			return h, fmt.Errorf("cannot mount %s: %s is a symbolic link; use the real path", m.Path, links[0].Path)
		case info == nil || real != m.Path || !filepath.IsAbs(real):
			return h, fmt.Errorf("cannot mount %s: it must be the absolute path of something that exists", m.Path)
		case hostpath.Within("/proc", real) || real == "/dev" || real == filepath.Dir(interior.Home):
			return h, fmt.Errorf("cannot mount %s: the sandbox has its own; leave it out", m.Path)
		}
		h.isDir[real] = info.IsDir()
	}
	if template != nil {
		for _, m := range template.Mounts {
			info, err := os.Lstat(m.Source)
			h.isDir[m.Source] = err == nil && info.IsDir()
		}
	}
	for _, path := range systemPaths(install) {
		// The workspace must not choose where a link leads.
		found := trace(path)
		inWorkspace := slices.ContainsFunc(found, func(f file) bool { return ws.Holds(f.path) })
		if !inWorkspace || strings.HasPrefix(path, "/sys/") {
			h.system = append(h.system, found...)
		}
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		h.devices = append(h.devices, trace("/dev/"+name)...)
	}
	h.proc = slices.DeleteFunc(list("/proc"), func(f file) bool { return f.target != "" })
	if h.isDir["/"] {
		h.top = list("/")
	}
	return h, nil
}

func systemPaths(install python.Install) []string {
	paths := append(python.SystemDirs(), install.Path,
		"/var/cache/fontconfig", "/var/cache/man", "/var/lib/ca-certificates",
		"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage")
	minor := install.Version[:strings.LastIndexByte(install.Version, '.')]
	for _, name := range append(strings.Fields(etcNames), "python3", "python"+minor) {
		paths = append(paths, "/etc/"+name)
	}
	// Not a whole prefix: conda's and a virtual environment's hold settings with
	// credentials, and a prefix can be the home folder.
	home, _ := os.UserHomeDir()
	for _, prefix := range install.Prefixes {
		names := []string{"bin", "lib", "lib64", "include", "pyvenv.cfg"}
		if !hostpath.Within(prefix, filepath.Join(home, ".local")) {
			names = append(names, "share", "libexec",
				"ssl/cacert.pem", "ssl/cert.pem", "ssl/openssl.cnf", "etc/fonts", "fonts")
		}
		for _, name := range names {
			paths = append(paths, filepath.Join(prefix, name))
		}
	}
	return paths
}

// trace returns what path leads to and the links on the way, or nothing.
func trace(path string) []file {
	links, real, info := hostpath.Trace(path)
	if info == nil {
		return nil
	}
	files := []file{{path: real, dir: info.IsDir()}}
	for _, link := range links {
		files = append(files, file{path: link.Path, target: link.Target})
	}
	return files
}

// list returns what is in dir. In /proc it stops at the processes, which come last and may be thousands.
func list(dir string) []file {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer folder.Close()
	var files []file
	for {
		entries, _ := folder.ReadDir(1)
		if len(entries) == 0 {
			return files
		}
		entry := entries[0]
		if _, err := strconv.Atoi(entry.Name()); err == nil && dir == "/proc" {
			return files
		}
		f := file{path: filepath.Join(dir, entry.Name()), dir: entry.IsDir()}
		if entry.Type() == os.ModeSymlink {
			f.target, _ = os.Readlink(f.path)
		}
		files = append(files, f)
	}
}

// accountFiles stand in for interior.Etc's, where nothing can be mounted.
func accountFiles() []file {
	return slices.Concat(trace("/etc/passwd"), trace("/etc/group"), trace("/etc/hosts"), trace("/etc/nsswitch.conf"))
}

func loginName(uid int) string {
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return "glovebox"
}
