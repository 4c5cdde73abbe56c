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
	Folder       string
	Requirements []string
	// Builds lets packages that have no wheel be built.
	Builds bool
	// Alone installs every dependency, even one that the interpreter has.
	Alone bool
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
	return fmt.Appendf(nil, "%s\ninstall(bytes.fromhex('%x').decode())\n", installer, order)
}
