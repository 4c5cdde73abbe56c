// Command glovebox-guest is the guest alone. A glovebox for macOS or Windows needs a Linux build of it beside itself,
// to run in containers. On Linux, glovebox is its own guest.
package main

import (
	"fmt"
	"os"

	_ "github.com/glovebox-sh/glovebox/backend/guest"
)

func main() {
	fmt.Fprintln(os.Stderr, "glovebox starts this program in its sandboxes; run glovebox itself")
	os.Exit(2)
}
