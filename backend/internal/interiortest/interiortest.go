// Package interiortest checks what the backends on this machine build inside a sandbox, with no guest in between.
package interiortest

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// A Config says what to expect of a backend.
type Config struct {
	Image string
	// Listener is set if the kernel has seccomp's user notification, which gVisor lacks.
	Listener bool
	// Mounts is how many to try at once.
	Mounts int
}

const prelude = `import ctypes, errno, os, struct
def attempt(action):
    try: action()
    except OSError: return "no"
    return "yes"
`

// terminal prints the sandbox's terminals before and after it opens one, and whether it has ours.
const terminal = `
print(os.listdir("/dev/pts"), attempt(lambda: open("/dev/tty")))
master, slave = os.openpty()
os.write(master, b"typed\n")
print(os.ttyname(slave), os.read(slave, 5))`

// listener installs a filter that allows everything, and prints whether it got a listener for it.
const listener = `
allow = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7FFF0000))
seccomp = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
print(ctypes.CDLL(None).syscall(seccomp, 1, 8, struct.pack("HP", 1, ctypes.addressof(allow))) > 0)`

// Run runs the checks as subtests.
func Run(t *testing.T, b backend.Backend, config Config) {
	prints := func(t *testing.T, spec backend.Spec, code, want string) {
		t.Helper()
		spec.Image, spec.UID, spec.GID = config.Image, os.Getuid(), os.Getgid()
		spec.Argv = []string{"python3", "-S", "-c", prelude + code}
		p, err := b.Start(t.Context(), spec)
		must(t, err)
		out, _ := io.ReadAll(p)
		if got := strings.Join(strings.Fields(string(out)), " "); got != want {
			t.Errorf("printed %q, want %q; %v", got, want, p.Cause())
		}
		must(t, p.Close())
	}
	t.Run("terminals of its own, and room for a listener", func(t *testing.T) {
		prints(t, backend.Spec{}, terminal+listener,
			"['ptmx'] no /dev/pts/0 b'typed' "+map[bool]string{true: "True", false: "False"}[config.Listener])
	})
	t.Run("links", func(t *testing.T) {
		dir := testenv.SharedDir(t)
		must(t, cmp.Or(os.WriteFile(dir+"/open", nil, 0o644), os.WriteFile(dir+"/secret", nil, 0o644)))
		spec := backend.Spec{
			Mounts: []backend.Mount{{Path: dir}, {Path: dir + "/secret", Access: backend.Hidden}},
			Links:  []backend.Link{{Path: "/tmp/link", Target: dir}, {Path: "/var/new/link", Target: dir}},
		}
		prints(t, spec, `
for link in "/tmp/link/", "/var/new/link/", "/tmp/other/":
    print(*[attempt(lambda: open(link + name, mode)) for name, mode in [("open", "r"), ("open", "w"), ("secret", "r")]])
`, "yes no no yes no no no no no")
	})
	t.Run("many mounts", func(t *testing.T) {
		dir := testenv.SharedDir(t)
		spec := backend.Spec{Mounts: []backend.Mount{{Path: dir, Access: backend.ReadWrite}}}
		for i := range config.Mounts / 2 {
			repository := filepath.Join(dir, fmt.Sprintf("%04d", i))
			must(t, os.MkdirAll(repository+"/hooks", 0o755))
			spec.Mounts = append(spec.Mounts,
				backend.Mount{Path: repository, Access: backend.ReadWrite}, backend.Mount{Path: repository + "/hooks"})
		}
		prints(t, spec, fmt.Sprintf(`
os.chdir(%q)
print(*[{attempt(lambda: open(name + file, "w")) for name in os.listdir()} for file in ("/x", "/hooks/x")])
`, dir), "{'yes'} {'no'}")
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
