package workspace

import (
	"os"
	"path/filepath"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
)

// A followedLink is a symbolic link on the way from a path that the operator named to the real one.
type followedLink struct{ link, named, real string }

func linksOnTheWay(paths []string) (all []followedLink) {
	for _, named := range paths {
		absolute, _ := filepath.Abs(named)
		links, real, _ := hostpath.Trace(absolute)
		for _, link := range links {
			all = append(all, followedLink{link.Path, named, real})
		}
	}
	return all
}

// checkLinks refuses a link that a program could have pointed elsewhere, and so have chosen a mount or a config. A root
// that holds the home folder is let be: its links are the user's dotfiles, and a program there could edit those anyway.
func checkLinks(links []followedLink, writable []string) error {
	for _, l := range links {
		for _, root := range writable {
			if hostpath.Within(root, l.link) && !holdsHome(root) {
				return refusal.Denied.Errorf("%s cannot be used, because programs can redirect the symbolic link %s; "+
					"if you mean %s, name that", l.named, l.link, l.real)
			}
		}
	}
	return nil
}

func holdsHome(root string) bool {
	home, _ := os.UserHomeDir()
	home, err := realPath(home)
	return err == nil && hostpath.Within(root, home)
}
