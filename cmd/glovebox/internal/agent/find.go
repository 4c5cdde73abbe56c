package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/toolchain"
)

// find returns what starts the application, and its version if that is known. On native that is the user's own
// installation, which it makes readable.
func (p *Preset) find(s *config.Settings) (program, version string, err error) {
	if s.Backend != "native" {
		return p.Name, "", nil
	}
	path, err := exec.LookPath(p.Name)
	if err != nil {
		return "", "", fmt.Errorf("%s is not on PATH; install %s with npm install -g %s", p.Name, p.Title, p.Package)
	}
	// Where programs can write, a link may have been made to lead to anything, so it must not decide what they see.
	links, real, _ := hostpath.Trace(path)
	for _, folder := range slices.Concat(s.Write, []string{cmp.Or(s.Workspace, ".")}) {
		folder, _ = filepath.Abs(folder)
		_, folder, _ = hostpath.Trace(folder)
		isWritable := func(link hostpath.Link) bool { return hostpath.Within(folder, link.Path) }
		if hostpath.Within(folder, real) || slices.ContainsFunc(links, isWritable) {
			return path, "", nil
		}
	}
	s.Read = append(s.Read, toolchain.Installation(path)...)

	// What pnpm puts on PATH is a script, which starts a package from this folder beside it.
	if packages := filepath.Join(filepath.Dir(real), "global"); hostpath.Exists(packages) {
		s.Read = append(s.Read, packages)
	}
	// A version manager's shim is a link to one program for all tools, which goes by the name that it is given.
	if slices.Contains([]string{"volta-shim", "mise"}, filepath.Base(real)) {
		return path, "", nil
	}

	var manifest struct{ Version string }
	text, _ := os.ReadFile(filepath.Join(real, "..", "..", "package.json"))
	_ = json.Unmarshal(text, &manifest) // An application that did not come from npm has none.
	return real, manifest.Version, nil
}
