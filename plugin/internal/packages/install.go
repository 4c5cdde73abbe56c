package packages

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"strings"
)

//go:embed install.py
var installer string

// Site is the subfolder in which a Plan's program leaves the modules. It is as deep as in any installation, so that a
// module finds its package's data by the usual relative path.
const Site = "env/lib/python/site-packages"

// NoInterpreter is the exit status of an installer whose sandbox lacks the Plan's Python.
const NoInterpreter = 66

// A Plan tells an installer what to do.
type Plan struct {
	// Folder is empty and writable, and is in the sandbox's spelling.
	Folder string
	// Python, if it is set, is the base interpreter of a virtual environment. Its name ends with its version.
	Python string
	// InVenv says that the packages will be used by the python3 of a virtual environment.
	InVenv bool
	// Builds lets packages that have no wheel be built.
	Builds bool

	// Graph has what to install. Its dependencies are installed too, unless it is Locked.
	Graph  Graph
	Locked bool
	// Constraints and Options are those of a [Spec].
	Constraints, Options []string

	// Alone installs a dependency even if the interpreter has it.
	Alone bool
	// Present has what programs will find anyway, and so need not be installed.
	Present []Distribution
	// Omit names the project's own packages. A release of one is never kept, since it would hide the source.
	Omit []string
	// Local lists the projects that get their metadata and commands here, while their modules stay where they lie.
	Local []Local
}

// A Graph says what to install: every requirement that can be reached from the node "". Only the installer can walk it,
// since markers depend on the interpreter.
type Graph struct {
	// Edges maps a node to those that it needs, each of which may be followed by a semicolon and a marker. A node is a
	// requirement or, if it starts with a bracket, only a list of others, such as an extra.
	Edges map[string][]string
	// Chosen names the extras and groups that markers find to be chosen.
	Chosen []string
}

// A Distribution is what pip needs to know of an installed package.
type Distribution struct {
	// Folder is the name of its .dist-info folder, and Metadata is part of the METADATA file there.
	Folder, Metadata string
}

// A Local is a project whose source is in the workspace.
type Local struct {
	Name, Version string
	// EntryPoints maps a group, such as console_scripts, and then a name to module:attribute.
	EntryPoints map[string]map[string]string
}

// LastLines returns the end of an installer's output, less the mirror's address.
func LastLines(output string) []string {
	output = strings.ReplaceAll(output, "Looking in indexes: http://"+mirrorHost+"/simple/", "")
	output = strings.ReplaceAll(output, "http://"+mirrorHost, "<index>")
	kept := strings.FieldsFunc(output, func(r rune) bool { return r == '\r' || r == '\n' })
	return kept[max(0, len(kept)-12):]
}

// Program returns the installer's source. Its proxy must be served by a [Mirror].
func (p Plan) Program() []byte {
	plan, _ := json.Marshal(struct {
		Plan
		Host string
	}{p, mirrorHost})
	program := fmt.Appendf(nil, "%s\nimport json\ninstall(json.loads(bytes.fromhex('%x')))\n", installer, plan)
	if p.Python == "" {
		return program
	}
	return fmt.Appendf(nil, `import os, subprocess, sys
python, program = bytes.fromhex('%x'), bytes.fromhex('%x')
if not os.path.isdir(os.path.dirname(python)):
    sys.exit(%d)
if not python.endswith(b'python%%d.%%d' %% sys.version_info[:2]):
    sys.exit(subprocess.run([python, '-'], input=program).returncode if os.path.exists(python) else %[3]d)
exec(program)
`, p.Python, program, NoInterpreter)
}
