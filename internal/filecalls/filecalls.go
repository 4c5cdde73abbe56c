// Package filecalls has the Python programs of the property tests for the writes that a guest makes.
// Each works in its current folder, and takes a first seed and a number of seeds as arguments.
// After them, --no-sockets has Honest bind none.
package filecalls

import (
	_ "embed"
	"fmt"
	"strings"
)

// Honest makes random file calls and prints the result of each, and then the tree. Its output must not depend on
// whether it runs in a sandbox.
//
//go:embed honest.py
var Honest string

// Hostile tries random routes to protected files, and to git folders whose hooks or config run the command in the
// variable CANARY. It also tries to lead git to the git folder g in OUTSIDE. It writes only in its current folder and
// in a temporary one. Its argument is the seed.
//
//go:embed hostile.py
var Hostile string

// Difference describes, for each seed, the first line at which two outputs of Honest differ. It is "" if none does.
func Difference(got, want string) string {
	gotSeeds, wantSeeds := strings.Split(got, "\n\n"), strings.Split(want, "\n\n")
	if len(gotSeeds) != len(wantSeeds) {
		return "the output ends with " + got[max(0, len(got)-2000):]
	}
	var report strings.Builder
	for seed := range wantSeeds {
		gotLines := strings.Split(gotSeeds[seed]+"\n", "\n")
		for i, line := range strings.Split(wantSeeds[seed]+"\n", "\n") {
			if gotLines[i] != line {
				fmt.Fprintf(&report, "\n got %s\nwant %s", gotLines[i], line)
				break
			}
		}
	}
	return report.String()
}
