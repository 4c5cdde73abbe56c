// Package native runs the host's own Python, with nothing to install.
//
// On Linux, [New] confines it with namespaces, Landlock and seccomp. To set them
// up, the running binary is started again and taken over while it initialises;
// importing this package is all that takes. It must therefore be part of an
// executable, not of a plugin or a C library.
package native

import (
	"errors"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend"
	_ "github.com/glovebox-sh/glovebox/backend/guest" // which makes this binary a guest
	"github.com/glovebox-sh/glovebox/backend/native/internal/python"
)

// Options configures a backend.
type Options struct {
	// Python is the interpreter: a path, or a name to find on PATH. Empty means
	// python3.
	Python string
	// StateDir is a private folder in which to remember where the interpreter
	// is. If it is empty, each backend finds out anew.
	StateDir string
	// UserTools shows the toolchains that this user has installed, and gives programs the user's PATH.
	UserTools bool
	// Private lists paths that stay out of sight even if they lie in a toolchain.
	Private []string
}

// New returns a backend that confines the host's Python. On systems other than
// Linux, it refuses every call and says what to install.
func New(options Options) backend.Backend { return newConfined(options) }

// Unconfined returns a backend that runs the host's Python as the caller, with
// no guarantees. It ignores a Spec's mounts, ids and limits. Argv[0] may be any
// program on the caller's PATH, and may start the guest in turn by [os.Executable].
func Unconfined(options Options) backend.Backend { return &unconfined{options.finder()} }

func (o Options) finder() *python.Finder {
	return &python.Finder{Name: o.Python, StateDir: o.StateDir}
}

func describe(install python.Install, boundary string) backend.Info {
	detail := "Python " + install.Version + ", " + boundary
	return backend.Info{Name: "native", Detail: detail, ImageID: install.ID, Python: install.Path}
}

func checkCommand(spec backend.Spec) error {
	hasNUL := func(s string) bool { return strings.ContainsRune(s, 0) }
	if slices.ContainsFunc(spec.Argv, hasNUL) || slices.ContainsFunc(spec.Env, hasNUL) {
		return errors.New("an argument or environment variable holds a NUL byte; remove it")
	}
	return nil
}
