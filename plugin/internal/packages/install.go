package packages

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

//go:embed install.py
var installer string

// Site is the subfolder in which an Order's program leaves the packages.
const Site = "site"

// An Order tells an installer what to do.
type Order struct {
	// Folder is empty and writable, and is in the sandbox's spelling.
	Folder string
	// Python is the interpreter to install for, if that is not the sandbox's own.
	Python string
	// InVenv says that the packages will be used by the python3 of a virtual environment.
	InVenv bool
	// Builds lets packages that have no wheel be built.
	Builds bool

	// Requirements are installed with their dependencies. A Lock, if there is one, is installed in their place.
	Requirements []string
	Lock         Lock

	// Alone installs a dependency even if the interpreter has it.
	Alone bool
	// Present has what programs will find anyway, and so need not be installed.
	Present []Distribution
	// Omit names the project's own packages. A release of one is never kept, since it would hide the source.
	Omit []string
	// Local lists the projects that get their metadata and commands here, while their modules stay where they lie.
	Local []Local
}

// A Lock is a graph of exact versions. What is installed is all that can be reached from its first node. Only the
// installer can walk it, since markers depend on the interpreter.
type Lock []Node

// A Node is a package, or only a group of dependencies such as an extra.
type Node struct {
	// Pin is name==version, or empty.
	Pin   string
	Edges []Edge
}

// An Edge leads to the node with the index To, if its Marker is empty or holds.
type Edge struct {
	To     int
	Marker string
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
	kept := slices.DeleteFunc(lines(output), func(line string) bool { return strings.TrimSpace(line) == "" })
	return kept[max(0, len(kept)-12):]
}

// Program returns the installer's source. Its proxy must be served by a [Mirror].
func (o Order) Program() []byte {
	order, _ := json.Marshal(struct {
		Order
		Host string
	}{o, mirrorHost})
	program := fmt.Appendf(nil, "%s\nimport json\ninstall(json.loads(bytes.fromhex('%x')))\n", installer, order)
	if o.Python == "" {
		return program
	}
	return fmt.Appendf(nil, `import subprocess, sys
sys.exit(subprocess.run([bytes.fromhex('%x'), '-'], input=bytes.fromhex('%x')).returncode)
`, o.Python, program)
}
