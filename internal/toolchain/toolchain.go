// Package toolchain finds the tools that the user has installed outside the system's folders, so that a sandbox on the
// host can run the same ones as the user's shell.
//
// It goes by the environment and by the tables in table.go. It runs nothing.
package toolchain

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// A Search says where to look, and what to keep out of.
type Search struct {
	Getenv func(name string) string
	// Visible reports whether the sandbox shows a path anyway, as it does /usr and the workspace.
	Visible func(path string) bool
	// Distrusted reports whether a sandboxed program may have written a path. No such link is followed.
	Distrusted func(path string) bool
	// Private lists paths that are never shown.
	Private []string
}

// Tools is what a sandbox needs to run the user's tools.
type Tools struct {
	// Files are to be shown read-only. No link leads to them.
	Files []File
	// Links are the symbolic links by which the environment names them.
	Links []hostpath.Link
	// Path has the folders of the user's PATH that the sandbox will have, in their order.
	Path []string
	// Env has the other variables, as NAME=value.
	Env []string
	// Texts are files to make in the sandbox, by their paths there.
	Texts map[string]string
}

// A File is a file or a folder.
type File struct {
	Path  string
	IsDir bool
}

type finder struct {
	Search
	// home and data are the user's home and data folders, free of links.
	home, data string
	// withheld are the paths that no File may be or hold, and shown those of the Files.
	withheld []string
	shown    hostpath.Set
	prefixes map[string]bool
	tools    Tools
}

// Find returns the user's tools.
func Find(search Search) Tools {
	f := &finder{Search: search, shown: hostpath.Set{}, prefixes: map[string]bool{}}
	f.tools.Texts = map[string]string{}
	_, f.home, _ = hostpath.Trace(cmp.Or(f.Getenv("HOME"), "/nonexistent"))
	_, f.data, _ = hostpath.Trace(f.expand("$DATA"))
	for _, path := range search.Private {
		_, real, _ := hostpath.Trace(path)
		f.withheld = append(f.withheld, real)
	}
	for _, m := range managers {
		f.addManager(m)
	}
	folders := filepath.SplitList(f.Getenv("PATH"))
	for _, k := range kits {
		f.addKit(k, folders)
	}
	for _, folder := range folders {
		if folder != "" && !slices.Contains(f.tools.Path, folder) && f.addFolder(folder) {
			f.tools.Path = append(f.tools.Path, folder)
		}
	}
	return f.tools
}

// expand spells out the ~ or the variable that begins a path in a table.
func (f *finder) expand(path string) string {
	first, rest, _ := strings.Cut(path, "/")
	home := cmp.Or(f.Getenv("HOME"), "/nonexistent")
	switch {
	case first == "~":
		first = home
	case first == "$DATA":
		first = cmp.Or(f.Getenv("XDG_DATA_HOME"), home+"/.local/share")
	case first == "$CONFIG":
		first = cmp.Or(f.Getenv("XDG_CONFIG_HOME"), home+"/.config")
	case strings.HasPrefix(first, "$") && f.Getenv(first[1:]) != "":
		first = f.Getenv(first[1:])
	case first != "":
		return ""
	}
	return filepath.Clean(first + "/" + rest)
}

// resolve returns where a path leads and the links on the way, or "" if it leads nowhere or a program had a say in it.
func (f *finder) resolve(path string) (real string, links []hostpath.Link) {
	if !filepath.IsAbs(path) {
		return "", nil
	}
	links, real, info := hostpath.Trace(path)
	planted := func(link hostpath.Link) bool { return f.Distrusted(link.Path) }
	if info == nil || f.Distrusted(real) || slices.ContainsFunc(links, planted) {
		return "", nil
	}
	return real, links
}

func (f *finder) addManager(m manager) {
	for _, folder := range strings.Fields("$" + m.variable + " " + m.folders) {
		folder = f.expand(folder)
		if folder == "" || !hostpath.Exists(folder) {
			continue
		}
		root, links := f.resolve(folder)
		if root == "" {
			return
		}
		if m.installations != "" {
			for _, installation := range glob(root, m.installations) {
				if m.only == "" {
					f.withholdCredentials(installation)
				} else {
					f.withholdAllBut(installation, m.only)
				}
			}
		}
		f.showParts(root, m.parts)
		f.tools.Links = append(f.tools.Links, links...)
		if !m.unexported {
			f.tools.Env = append(f.tools.Env, m.variable+"="+folder)
		}
		for name := range strings.FieldsSeq(m.choices) {
			f.pass(name)
		}
		f.tools.Env = append(f.tools.Env, strings.Fields(m.env)...)
		if m.defaults.from != "" {
			f.addDefaults(m.defaults)
		}
		return
	}
}

func (f *finder) pass(name string) {
	if value := f.Getenv(name); value != "" {
		f.tools.Env = append(f.tools.Env, name+"="+value)
	}
}

// addKit adds the installation that the kit's variable names, and the one whose program comes first on PATH.
func (f *finder) addKit(k kit, folders []string) {
	if bin := filepath.Join(f.Getenv(k.variable), "bin"); f.addBin(bin) {
		f.pass(k.variable)
	}
	for _, folder := range folders {
		if program := filepath.Join(folder, k.program); hostpath.Exists(program) {
			if real, links := f.resolve(program); real != "" && len(links) > 0 && f.addBin(filepath.Dir(real)) {
				f.tools.Links = append(f.tools.Links, links...)
			}
			return
		}
	}
}

// addFolder adds a folder of PATH, and reports whether the sandbox will have it.
func (f *finder) addFolder(folder string) bool {
	return !filepath.IsAbs(folder) || f.addBin(folder) || f.Visible(filepath.Clean(folder))
}

// addBin adds the installation that a folder of programs is part of, and reports whether the sandbox will have that
// folder. Only the name "bin" says that it is one: a folder of any other name may be full of the user's own files.
func (f *finder) addBin(folder string) bool {
	real, links := f.resolve(folder)
	if real == "" {
		return false
	}
	if name := filepath.Base(real); !f.has(real) && (name == "bin" || name == "sbin") {
		f.addPrefix(filepath.Dir(real))
	}
	inIt := func(file File) bool { return filepath.Dir(file.Path) == real }
	if !f.has(real) && !slices.ContainsFunc(f.tools.Files, inIt) {
		return false
	}
	f.tools.Links = append(f.tools.Links, links...)
	return true
}

func (f *finder) has(path string) bool { return len(f.shown.Holders(path)) > 0 || f.Visible(path) }

func (f *finder) addPrefix(prefix string) {
	if f.prefixes[prefix] {
		return
	}
	f.prefixes[prefix] = true
	has := func(name string) bool { return hostpath.Exists(filepath.Join(prefix, name)) }
	f.withholdCredentials(prefix)
	switch {
	case f.personal(prefix) || has(".git"):
		f.showParts(prefix, sharedPrefixParts)
	case slices.ContainsFunc(kits, func(k kit) bool { return slices.ContainsFunc(strings.Fields(k.markers), has) }):
		f.show(prefix)
	default:
		f.showParts(prefix, prefixParts)
	}
}

// personal reports whether a folder holds the user's own files.
func (f *finder) personal(folder string) bool {
	return hostpath.Within(folder, f.data) || hostpath.Within(folder, filepath.Join(f.home, ".local"))
}

func (f *finder) withholdCredentials(installation string) {
	for name := range strings.FieldsSeq(credentials) {
		if path := filepath.Join(installation, name); hostpath.Exists(path) {
			f.withheld = append(f.withheld, path)
		}
	}
}

func (f *finder) withholdAllBut(installation, parts string) {
	entries, _ := os.ReadDir(installation)
	for _, entry := range entries {
		if !slices.Contains(strings.Fields(parts), entry.Name()) {
			f.withheld = append(f.withheld, filepath.Join(installation, entry.Name()))
		}
	}
}

func (f *finder) showParts(root, parts string) {
	for part := range strings.FieldsSeq(parts) {
		for _, path := range glob(root, part) {
			// A link on the way could lead anywhere.
			if dir := filepath.Dir(path); dir == root || path == root || isReal(dir) {
				f.show(path)
			}
		}
	}
}

func (f *finder) isWithheld(path string) bool {
	return slices.ContainsFunc(f.withheld, func(withheld string) bool { return hostpath.Within(withheld, path) })
}

func isReal(path string) bool {
	links, _, _ := hostpath.Trace(path)
	return len(links) == 0
}

// show adds a path, or if it holds something that is withheld, all that is around that. A link stays a link, so it
// works only if its target is shown too.
func (f *finder) show(path string) {
	info, err := os.Lstat(path)
	holds := func(withheld string) bool { return hostpath.Within(path, withheld) }
	switch {
	case err != nil || f.has(path) || f.Distrusted(path) || f.personal(path) || f.isWithheld(path):
	case info.Mode()&os.ModeSymlink != 0:
		target, _ := os.Readlink(path)
		f.tools.Links = append(f.tools.Links, hostpath.Link{Path: path, Target: target})
	case slices.ContainsFunc(f.withheld, holds):
		for _, child := range glob(path, "*") {
			f.show(child)
		}
	case info.IsDir() || info.Mode().IsRegular():
		f.shown.Add(path)
		f.tools.Files = append(f.tools.Files, File{path, info.IsDir()})
	}
}

// glob returns the paths below root that match a pattern, or the one that it names, which may not exist. root is taken
// as it is, whatever characters it has.
func glob(root, pattern string) []string {
	if !strings.Contains(pattern, "*") {
		return []string{filepath.Join(root, pattern)}
	}
	escaped := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(root)
	paths, _ := filepath.Glob(filepath.Join(escaped, pattern))
	return paths
}

// Installation returns what must be readable for the program at path to run, apart from its interpreter: the packages
// that it was installed with, or else its one file.
func Installation(path string) []string {
	_, real, info := hostpath.Trace(path)
	if info == nil {
		return nil
	}
	const modules = string(filepath.Separator) + "node_modules"
	if above, _, ok := strings.Cut(real, modules+string(filepath.Separator)); ok {
		return []string{above + modules}
	}
	if venv := filepath.Dir(filepath.Dir(real)); hostpath.Exists(filepath.Join(venv, "pyvenv.cfg")) {
		return []string{filepath.Join(venv, "bin"), filepath.Join(venv, "lib"), filepath.Join(venv, "pyvenv.cfg")}
	}
	return []string{real}
}
