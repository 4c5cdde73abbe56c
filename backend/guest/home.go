package guest

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// untilRequest, as PYTHONNOUSERSITE, keeps the packages in a lasting HOME out of an interpreter that is started ahead.
// If there are any when the request comes, a new one is started. Otherwise the shim takes the variable back.
const untilRequest = "until-request"

// homeCommands returns the folders to which package managers install a user's commands.
func homeCommands(home string) []string {
	return []string{filepath.Join(home, ".local/bin"), filepath.Join(home, "go/bin"), filepath.Join(home, ".cargo/bin")}
}

// hasUserPackages reports whether pip has installed anything in HOME.
func (g *guest) hasUserPackages() bool {
	found, _ := filepath.Glob(filepath.Join(g.root.follow(g.env["HOME"]), ".local/lib*/python3*"))
	return len(found) > 0
}

// warnOfLostPackages is for pip, which reports success when it falls back to HOME.
func (r *run) warnOfLostPackages() {
	if r.Confined && !r.HomeLasts && r.hasUserPackages() {
		r.note("sandbox: packages installed in HOME are gone now that the program has ended; to keep one, name it in " +
			"packages (--with on the command line), or install it in the workspace's .venv")
	}
}

// configureCargo gives Cargo the user's mirror. The file stays for later runs, because Cargo keeps what it has
// downloaded under the mirror's name.
func (g *guest) configureCargo() {
	const name = ".cargo/config.toml"
	const mark = "# Made by glovebox for --allow-net @cargo. Remove this line to keep your edits.\n"
	home, err := os.OpenRoot(g.root.follow(os.Getenv("HOME")))
	if err == nil {
		defer home.Close()
		text := []byte(mark + g.CargoConfig)
		old := readFile(home, name, len(text)+1)
		if bytes.Equal(old, text) || len(old) > 0 && !bytes.HasPrefix(old, []byte(mark)) {
			return
		}
		// A new name, since a program could have left a FIFO under one that it knew.
		draft := filepath.Base(g.private.path)
		err = errors.Join(home.MkdirAll(".cargo", 0o755), home.WriteFile(draft, text, 0o644), home.Rename(draft, name))
	}
	if err != nil {
		g.note("sandbox: Cargo was not told of your mirror: %v", err)
	}
}
