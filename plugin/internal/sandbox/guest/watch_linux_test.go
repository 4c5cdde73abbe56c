package guest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
)

// A listener notes what a Watcher is told, and what was at each path then.
type listener struct {
	dir   string
	heard []string
	full  bool
	// onRest, if set, is told of each rest. Most tests could not say when one comes.
	onRest func(open []string)
}

func (l *listener) note(what, path string) {
	text, _ := os.ReadFile(path)
	line := fmt.Sprintf("%s %s %s", what, strings.TrimPrefix(path, l.dir+"/"), text)
	l.heard = append(l.heard, strings.TrimSpace(line))
}

func (l *listener) MayWrite(string) bool                    { return !l.full }
func (l *listener) Changing(_ context.Context, path string) { l.note("change", path) }
func (l *listener) Moving(_ context.Context, path string)   { l.note("move", path) }
func (l *listener) Filling(path string)                     { l.note("fill", path) }
func (l *listener) Missed(reason string)                    { l.heard = append(l.heard, "missed "+reason) }
func (l *listener) Unnamed(int64)                           {}
func (l *listener) Resting(_ context.Context, open []string) {
	if l.onRest != nil {
		l.onRest(open)
	}
}

func (l *listener) Created(paths []string) {
	for _, path := range paths {
		l.heard = append(l.heard, "new "+strings.TrimPrefix(path, l.dir+"/"))
	}
}

// openWatched starts a guest that takes the rig's folder for its one writable mount.
func (r *rig) openWatched() *guest.Sandbox {
	r.Helper()
	spec := backend.Spec{UID: os.Getuid(), GID: os.Getgid()}
	spec.Argv, spec.Env = guest.Command(r.options)
	spec.Mounts = []backend.Mount{{Path: r.dir, Access: backend.ReadWrite}}
	guest.Watch(&spec)
	spec.Mounts = nil
	// The other backends set this before the guest starts, and a filter needs it.
	code := &spec.Argv[slices.Index(spec.Argv, "-c")+1]
	*code = "import ctypes; ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)\n" + r.prelude + *code
	sandbox, err := guest.Open(r.Context(), r.backend, spec, "")
	if err != nil {
		r.Fatal(err)
	}
	r.Cleanup(func() { _ = sandbox.Close() })
	if !sandbox.Watched {
		testenv.Absent(r, "writes cannot be watched here: %s", sandbox.Unwatched)
	}
	return sandbox
}

func (r *rig) watch(sandbox *guest.Sandbox, l *listener, source string) {
	r.Helper()
	var output strings.Builder
	l.dir = r.dir
	request := guest.Request{Source: []byte(source), Workdir: r.dir, Stderr: &output, Watcher: l}
	if exit, err := sandbox.Run(r.Context(), request); err != nil || exit.Code != 0 || exit.Signal != 0 {
		r.Fatalf("%+v, %v\n%s", exit, err, &output)
	}
}

func TestEachWayToChangeAFileIsAnnouncedFirst(t *testing.T) {
	r := newRig(t)
	const prelude = `
import contextlib, ctypes, os, socket, subprocess, sys, tempfile, threading
libc = ctypes.CDLL(None)
sub = os.open("sub", os.O_RDONLY)
def openat2(name, flags, resolve=0):
    return libc.syscall(437, sub, name, (ctypes.c_uint64 * 3)(flags, 0, resolve), 24)
`
	source, want := prelude, []string{}
	for i, way := range []struct{ code, heard string }{
		{`open("F", "w").write("new")`, "change F old"},
		{`open(os.path.abspath("F"), "r+"); open("F", "a")`, "change F old"},
		{`os.truncate("sub/../F", 0)`, "change F old"},
		{`os.unlink("../F", dir_fd=sub)`, "change F old"},
		{`os.fchmod(os.open("F", os.O_RDONLY), 0o600)`, "change F old"},
		{`os.utime(os.open("F", os.O_RDONLY))`, "change F old"},
		{`os.chown("F", -1, -1)`, "change F old"},
		{`os.rename("F", "F.new")`, "change F.new, change F old"},
		{`os.link("F", "F.new")`, "change F old, change F.new"},
		{`os.symlink("../F", "sub/F"); open("sub/F", "w")`, "change sub/F, change F old"},
		{`os.symlink(".", "F.dir"); os.remove("F.dir/F")`, "change F.dir, change F old"},
		{`open("/dev/fd/%d" % os.open("F", os.O_RDONLY), "w")`, "change F old"},
		{`assert openat2(b"../F", os.O_WRONLY) >= 0`, "change F old"},
		{`openat2(b"/../F", os.O_WRONLY | os.O_CREAT, 0x10)`, "change sub/F"},
		{`subprocess.run(["sh", "-c", "echo > ../F"], cwd="sub")`, "change F old"},
		{`t = threading.Thread(target=os.remove, args=["F"]); t.start(); t.join()`, "change F old"},
		{`os.mkdir("F.d"); open("F.d/a", "w"); os.rename("F.d", "F.e")`, "change F.d, new F.d/a, move F.e, move F.d"},
		{`subprocess.run(["mv", "F", "sub"])`, "change sub/F, change F old"},
		{`for name in ("F.socket", ""): socket.socket(socket.AF_UNIX).bind(name)`, "change F.socket"},
		{`open("F").read(); openat2(b"../F", os.O_RDONLY); os.makedirs("sub", exist_ok=True)`, ""},
		{`open(os.devnull, "w"); tempfile.NamedTemporaryFile().close()`, ""},
		{`with contextlib.suppress(OSError): os.remove("F.absent")`, ""},
		{`assert libc.syscall(425, 1, bytes(120)) == -1`, ""},
	} {
		name := strings.NewReplacer(`"F`, fmt.Sprintf(`"f%d`, i), "/F", fmt.Sprint("/f", i), " F", fmt.Sprint(" f", i))
		r.write(fmt.Sprint("f", i), "old")
		source += name.Replace(way.code) + "\n"
		if way.heard != "" {
			want = append(want, strings.Split(name.Replace(way.heard), ", ")...)
		}
	}
	r.write("sub/other", "")
	var l listener
	r.watch(r.openWatched(), &l, source)
	if !slices.Equal(l.heard, want) {
		t.Errorf("heard\n%q, want\n%q", l.heard, want)
	}
}

func TestFillingAFolderDoesNotWaitAtEveryFile(t *testing.T) {
	r := newRig(t)
	r.write("sub/old", "old")
	var l listener
	r.watch(r.openWatched(), &l, `for name in [*range(100), "old"]: open(f"sub/{name}", "w")`)
	if len(l.heard) != 102 || !slices.Contains(l.heard, "fill sub") || l.heard[100] != "new sub/99" ||
		l.heard[101] != "change sub/old old" {
		t.Errorf("heard %q", l.heard)
	}
}

func TestARestNamesWhatIsOpenAndHasTheRestAnnouncedAgain(t *testing.T) {
	r := newRig(t)
	r.write("mapped", "old")
	var l listener
	rests := 0
	l.onRest = func(open []string) {
		slices.Sort(open)
		if want := [][]string{{r.dir + "/held", r.dir + "/mapped"}, nil}[min(rests, 1)]; slices.Equal(open, want) {
			rests++
			r.write(fmt.Sprint("rest", rests), "")
		}
	}
	r.watch(r.openWatched(), &l, `
import mmap, os, time
open("closed", "w").write("first")
with open("held", "w"), open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0):
    while not os.path.exists("rest1"):
        pass
while not os.path.exists("rest2"):
    time.sleep(0.01)
open("closed", "w")
`)
	if !slices.Contains(l.heard, "change closed first") {
		t.Errorf("heard %q", l.heard)
	}
}

func TestNoRestComesWhileADescriptorIsOnItsWay(t *testing.T) {
	r := newRig(t)
	var l listener
	l.onRest = func(open []string) {
		if !slices.Contains(open, r.dir+"/sent") {
			t.Errorf("the first rest names only %q", open)
		}
		l.onRest = nil
		r.write("rested", "")
	}
	r.watch(r.openWatched(), &l, `
import os, socket, time
ours, theirs = socket.socketpair()
with open("sent", "w") as file:
    socket.send_fds(ours, [b"."], [file.fileno()])
time.sleep(0.5)
socket.recv_fds(theirs, 1, 1)
while not os.path.exists("rested"):
    time.sleep(0.01)
`)
}

func TestAFullDiskStillLetsFilesBeRemoved(t *testing.T) {
	r := newRig(t)
	r.write("old", "old")
	r.watch(r.openWatched(), &listener{full: true}, `
import errno, os
try:
    open("new", "w")
except OSError as error:
    assert error.errno == errno.EDQUOT
    os.remove("old")
assert os.listdir() == []
`)
}

func TestAPreloadedModulesWriteWaitsForTheRequest(t *testing.T) {
	r := newRig(t)
	modules := t.TempDir()
	source := fmt.Sprintf("open(%q, 'w').write('new')", r.write("a", "old"))
	if err := os.WriteFile(filepath.Join(modules, "eager.py"), []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	r.options = guest.Options{Preload: []string{"eager"}}
	r.prelude = fmt.Sprintf("import sys; sys.path.append(%q)\n", modules)
	var l listener
	r.watch(r.openWatched(), &l, `assert open("a").read() == "new"`)
	if want := []string{"change a old"}; !slices.Equal(l.heard, want) {
		t.Errorf("heard %q, want %q", l.heard, want)
	}
}

func TestAProcessThatCannotBeReadIsOwnedUpTo(t *testing.T) {
	if !testenv.AsUser(t) {
		return
	}
	r := newRig(t)
	var l listener
	r.watch(r.openWatched(), &l, `import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); open("a", "w")`)
	if len(l.heard) != 1 || !strings.HasPrefix(l.heard[0], "missed ") {
		t.Errorf("heard %q", l.heard)
	}
}
