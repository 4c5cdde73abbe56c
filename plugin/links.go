package plugin

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// A link is a symbolic link on the way to a path that the operator named.
type link struct{ at, named, real string }

func linksTo(config Config) (all []link) {
	p := config.Policy
	for _, named := range slices.Concat([]string{p.Workspace, config.StateDir}, p.Read, p.Write, config.Private) {
		abs, _ := filepath.Abs(named)
		hops, real, _ := hostpath.Trace(abs)
		for _, hop := range hops {
			all = append(all, link{hop.Path, named, real})
		}
	}
	return all
}

// checkLinks refuses a link that a program could have pointed elsewhere, and so
// have chosen a mount or a config. A root that holds the home folder is let be:
// its links are the user's dotfiles, and a program there could edit those anyway.
func checkLinks(links []link, writable []string) error {
	for _, l := range links {
		for _, root := range writable {
			if hostpath.Within(root, l.at) && !holdsHome(root) {
				return refuse("denied", "%s cannot be used, because programs can redirect the symbolic link %s; if you mean %s, name that", l.named, l.at, l.real)
			}
		}
	}
	return nil
}

func holdsHome(root string) bool {
	home, _ := os.UserHomeDir()
	home, err := filepath.EvalSymlinks(home)
	return err == nil && hostpath.Within(root, home)
}
