package broker

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/filecalls"
)

func expect(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

func protect(change protocol.Change) protocol.Verdict {
	if path.Base(change.Path) == "guarded" || path.Base(change.From) == "guarded" && change.Op != protocol.Symlink {
		return protocol.Verdict{Errno: int(unix.EACCES)}
	}
	return protocol.Verdict{}
}

func freeFolders(change protocol.Change) (verdict protocol.Verdict) {
	if change.Op == protocol.Mkdir && path.Base(change.Path) != ".git" {
		verdict.Free = change.Path
	}
	return verdict
}

func enclose(s *sandbox, config *Config) { config.Scratch = []string{path.Dir(s.workspace)} }

func TestRandomCallsComeOutAsTheyDoOutside(t *testing.T) {
	const first, seeds = "1", "20"
	outside := exec.Command(python(t), "-c", filecalls.Honest, first, seeds)
	outside.Dir = t.TempDir()
	output, err := outside.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output[max(0, len(output)-1000):])
	}
	want := string(output)
	for name, adjust := range map[string]func(*sandbox, *Config){
		"workspace": func(s *sandbox, _ *Config) { s.decide = freeFolders },
		"scratch":   func(s *sandbox, config *Config) { config.Writable, config.Scratch = nil, config.Writable },
	} {
		t.Run(name, func(t *testing.T) {
			got := newSandbox(t, adjust).python(filecalls.Honest, first, seeds)
			if difference := filecalls.Difference(got, want); difference != "" {
				t.Error(difference)
			}
		})
	}
}

func TestTheHostIsAskedOfEachRealChange(t *testing.T) {
	s := newSandbox(t)
	expect(t, "output", s.sh(`exec 2>/dev/null; mkdir d; mkdir d; echo >d/a; ln -s d l; echo >>l/a; ln d/a b; rmdir d
		mv b c; chmod 600 c; touch c; rm c nothing; cat d/a >$TMPDIR/copy; echo >/dev/stdout`), "\n")
	want := []string{
		"mkdir d", "create d/a", "symlink l d", "write d/a", "link b d/a", "rename c b", "setattr c mode",
		"setattr c times", "remove c",
	}
	s.End()
	expect(t, "questions", s.asked, want)
	expect(t, "refusals", s.refusals, "[]")
}

func TestFreeFoldersNeedNoQuestionButForListedNames(t *testing.T) {
	s := newSandbox(t)
	s.decide = freeFolders
	s.sh(`mkdir -p d/e/.git; : >d/e/a; : >d/e/.git/a; : >d/A.HOOK; : >d/GIT~1; ln -s a d/l; mv d m; : >m/e/b`)
	s.End()
	expect(t, "questions", s.asked, []string{
		"mkdir d", "mkdir d/e/.git", "create d/e/.git/a", "create d/A.HOOK", "create d/GIT~1", "symlink d/l a",
		"rename m d", "create m/e/b",
	})
	var unasked []string
	for _, notice := range s.notices {
		if !notice.Asked && notice.Op != protocol.Close {
			unasked = append(unasked, s.describe(notice.Change))
		}
	}
	expect(t, "other notices", unasked, []string{"mkdir d/e", "create d/e/a"})
}

// A program that swaps a path at the right moment has its call go on. Here every call does.
func TestOnlyLandlockStopsACallThatGoesOn(t *testing.T) {
	const attempts = `
import os, socket
for attempt in (
    'open("new", "w")', 'open("file", "a")', 'os.truncate("file", 0)', 'os.open("file", os.O_TRUNC)', 'os.mkdir("d")',
    'os.open(".", os.O_TMPFILE | os.O_RDWR)', 'os.mkfifo("fifo")', 'os.symlink("file", "l")', 'os.rmdir("folder")',
    'socket.socket(socket.AF_UNIX).bind("s")', 'os.link("file", os.environ["TMPDIR"] + "/l")', 'os.remove("file")',
):
    try: eval(attempt)
    except OSError: print(end="-")
    else: print(end="+")`
	for _, adjust := range []func(*sandbox, *Config){func(*sandbox, *Config) {}, enclose} {
		s := newSandbox(t, adjust)
		s.sh("mkdir folder; echo >file")
		s.handler = func(call *trap.Call) { _ = call.Continue() }
		expect(t, "with Landlock", s.python(attempts), "------------")
		s.noLandlock = true
		expect(t, "without", s.python(attempts), "++++++++++++")
	}
}

func TestOnlyBeingUndumpableHidesTheGuest(t *testing.T) {
	s := newSandbox(t)
	s.noLandlock = true // It would hide the guest too.
	const script = `for way in mem fd/0; do (exec 3</proc/$PPID/$way) 2>/dev/null && echo $way; done; true`
	expect(t, "undumpable", s.sh(script), "")
	must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0))
	defer unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) //nolint:errcheck // It has just worked.
	if got := s.sh(script); !strings.Contains(got, "fd/0") {
		t.Errorf("a dumpable guest was hidden too: %q", got)
	}
}

func TestTheGuestLendsNoneOfItsDescriptors(t *testing.T) {
	s := newSandbox(t)
	own, err := os.Create(s.workspace + "/own")
	must(t, err)
	defer own.Close()
	s.sh(fmt.Sprintf("for p in self $PPID; do echo x >/proc/$p/fd/%d; chmod 0 /proc/$p/fd/%[1]d; done", own.Fd()))
	expect(t, "questions", s.asked, "[]")
}

func TestNothingChangesOutside(t *testing.T) {
	s := newSandbox(t)
	must(t, os.WriteFile(s.elsewhere+"/a", nil, 0o644))
	expect(t, "output", s.sh(`exec 2>/dev/null; cd $ELSE
		for each in "chmod 600 a" "touch a" "rm a" "mkdir d" "mv a b" "cp a no/b" "mkdir __pycache__"; do
			$each && echo $each
		done; ln a $TMPDIR/a; ls $TMPDIR; touch /dev/null`), "")
	expect(t, "refusals", s.short(fmt.Sprint(s.refusals)),
		"[{EACCES ELSE/a  false} {EACCES ELSE/d  false} {ENOENT ELSE/no/b ELSE/no false}]")
}

func TestNoFileCrossesBetweenWorkspaceAndScratch(t *testing.T) {
	for _, adjust := range []func(*sandbox, *Config){func(*sandbox, *Config) {}, enclose} {
		s := newSandbox(t, adjust)
		s.decide = protect
		expect(t, "output", s.python(`
import errno, os
t = os.environ["TMPDIR"] + "/t"
for name in ("w", t, "guarded"):
    try: open(name, "w").close()
    except OSError as e: print(errno.errorcode[e.errno])
for call in (os.link, os.rename):
    for pair in (("w", t + "2"), (t, "w2"), (t, t + "3")):
        try: call(*pair)
        except OSError as e: print(errno.errorcode[e.errno])
try: os.rename(os.getcwd(), os.getcwd() + "2")
except OSError: print("stays")`), "EACCES\nEXDEV\nEXDEV\nEXDEV\nEXDEV\nstays\n")
		expect(t, "questions", s.asked, []string{"create w", "create guarded"})
	}
}

func TestNoFileGetsASetuidBit(t *testing.T) {
	s := newSandbox(t)
	must(t, os.WriteFile(s.workspace+"/old", nil, 0o755))
	must(t, unix.Chmod(s.workspace+"/old", 0o4755))
	expect(t, "modes", s.python(`
import os
os.umask(0o022)
os.open("old", os.O_RDWR)
print(oct(os.stat("old").st_mode))
for folder in (".", os.environ["TMPDIR"]):
    os.chdir(folder)
    os.open("a", os.O_CREAT, 0o6755); os.mknod("b", 0o6755); os.mknod("c"); os.chmod("c", 0o6755)
    os.mkdir("d"); os.chmod("d", 0o6755)
    print(*(oct(os.stat(f).st_mode & 0o7777) for f in [*"abcd", os.open(".", os.O_TMPFILE | os.O_RDWR, 0o6755)]))`),
		"0o100755\n"+strings.Repeat("0o755 0o755 0o755 0o2755 0o755\n", 2))
}

func TestOnlyOwnAndNamedSocketsAreReached(t *testing.T) {
	s := newSandbox(t, func(s *sandbox, config *Config) {
		for _, name := range []string{"host", "named"} {
			server, err := net.Listen("unix", s.workspace+"/"+name)
			must(t, err)
			t.Cleanup(func() { server.Close() })
		}
		must(t, unix.Mknod(s.workspace+"/stale", unix.S_IFSOCK|0o600, 0))
		config.Writable = append(config.Writable, s.workspace+"/named")
	})
	expect(t, "output", s.python(`
import errno, os, socket
servers = {name: socket.socket(socket.AF_UNIX) for name in ("own", os.path.abspath("o"), os.environ["TMPDIR"] + "/s")}
for name, server in servers.items():
    server.bind(name); server.listen()
    assert server.getsockname() == name
for name in (*servers, "named", "host", "stale"):
    print(errno.errorcode.get(socket.socket(socket.AF_UNIX).connect_ex(name), "ok"), end=" ")`),
		"ok ok ok ok EACCES ECONNREFUSED ")
	expect(t, "refusals", s.short(fmt.Sprint(s.refusals)), "[{EACCES host  false}]")
}

func TestOpeningAFIFOWaitsForAReaderOrASignal(t *testing.T) {
	s := newSandbox(t)
	expect(t, "output", s.sh(`mkfifo f; echo text >f & sleep 0.05; : >other; cat f`), "text\n")
	expect(t, "output", s.python(`
import signal
signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
signal.setitimer(signal.ITIMER_REAL, 0.05)
try: open("f", "w")
except ZeroDivisionError: print("interrupted")`), "interrupted\n")
}

func TestChangesWaitForARun(t *testing.T) {
	s := newSandbox(t)
	s.End()
	go func() {
		<-s.Held
		found, _ := filepath.Glob(path.Dir(s.workspace) + "/*/*")
		expect(t, "files before the run", found, []string{s.scratch + "/a"})
		s.Begin(protocol.Writes{})
	}()
	expect(t, "output", s.sh(": >/dev/null; : >$TMPDIR/a; : >a; ls"), "a\n")
}

func TestACallThatRestartsIsNotMadeTwice(t *testing.T) {
	s := newSandbox(t)
	s.interruptible = true
	s.decide = func(protocol.Change) protocol.Verdict {
		if pid, err := os.ReadFile(s.scratch + "/pid"); err == nil {
			_ = exec.Command("/bin/sh", "-c", "kill -USR1 "+string(pid)).Run()
			time.Sleep(20 * time.Millisecond)
		}
		return protocol.Verdict{}
	}
	expect(t, "output", s.python(`
import os, signal
with open(os.environ["TMPDIR"] + "/pid", "w") as file: file.write(str(os.getpid()))
signal.signal(signal.SIGUSR1, lambda *_: print("signal"))
signal.siginterrupt(signal.SIGUSR1, False)
os.mkdir("d")
os.write(os.open("a", os.O_WRONLY | os.O_CREAT | os.O_EXCL), b"text")
print(open("a").read())`), "signal\nsignal\ntext\n")
}

func TestDraftsReachTheHostBeforeTheNextCall(t *testing.T) {
	s := newSandbox(t)
	s.decide = func(change protocol.Change) protocol.Verdict {
		if change.Op == protocol.Mkdir {
			expect(t, "drafts before the next call", len(s.drafts), 1)
		}
		return protocol.Verdict{Draft: change.Op == protocol.Create}
	}
	expect(t, "output", s.sh("exec 3>a; echo one >&3; mkdir d; echo two >&3; ls"), "d\n")
	s.End()
	expect(t, "drafts", s.short(fmt.Sprintf("%q", s.drafts)), `[{"a" "one\n"} {"a" "one\ntwo\n"}]`)
	expect(t, "drafts kept", len(s.Broker.drafts), 0)
}

func TestAFolderThatAnotherMovedIsNoticed(t *testing.T) {
	s := newSandbox(t)
	must(t, os.Mkdir(s.workspace+"/d", 0o755))
	s.decide = func(protocol.Change) protocol.Verdict {
		_ = os.Rename(s.workspace+"/d", s.workspace+"/moved")
		return protocol.Verdict{Recheck: true}
	}
	expect(t, "output", s.sh("mkdir d/a 2>/dev/null; mkdir moved/b; ls moved"), "b\n")
}

func TestUnnamedFilesAndLongPaths(t *testing.T) {
	s := newSandbox(t)
	s.unnamed = func(bytes int64) {
		if bytes >= 1<<20 {
			_ = os.Mkdir(s.scratch+"/counted", 0o755)
		}
	}
	expect(t, "output", s.python(`
import os, signal, time
signal.alarm(60)
unnamed = os.open(".", os.O_TMPFILE | os.O_RDWR)
os.write(unnamed, b"x" * (1 << 20))
while not os.listdir(os.environ["TMPDIR"]): time.sleep(0.005)
for _ in range(20):
    os.mkdir("n" * 250); os.chdir("n" * 250)
os.fchmod(os.open("a", os.O_CREAT | os.O_RDWR), 0o600)
os.link(f"/proc/self/fd/{unnamed}", "b", src_dir_fd=unnamed, follow_symlinks=True)
os.fchmod(unnamed, 0o604)`), "")
	s.End()
	deep := strings.Repeat(strings.Repeat("n", 250)+"/", 20)
	expect(t, "questions", strings.ReplaceAll(fmt.Sprint(s.asked[20:]), deep, ""),
		"[create a setattr a mode link b setattr b mode]")
}

func TestAProgramThatAsksNotToBeDumpableStillWrites(t *testing.T) {
	expect(t, "output", newSandbox(t).python(`
import ctypes, os
print(ctypes.CDLL(None).prctl(4, 0, 0, 0, 0), os.mkdir("d"))`), "0 None\n")
}

func TestTheHostHearsWhenAFilesLastWriterHasGone(t *testing.T) {
	t.Run("by a lease", func(t *testing.T) { testLastWriter(t, "0o600") })
	t.Run("of a file that the guest cannot read", func(t *testing.T) { testLastWriter(t, "0o200") })
}

func testLastWriter(t *testing.T, mode string) {
	s := newSandbox(t)
	s.decide = func(change protocol.Change) protocol.Verdict {
		if change.Op == protocol.Mkdir {
			go func() {
				s.Begin(protocol.Writes{})
				_ = os.Mkdir(s.scratch+"/begun", 0o755)
			}()
		}
		return protocol.Verdict{}
	}
	expect(t, "output", s.python(`
import ctypes, os, time
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
fd = os.open("a", os.O_RDWR | os.O_CREAT, `+mode+`)
os.write(fd, b"text")
mapping = libc.mmap(None, 4, 3, 1, fd, 0)
os.close(fd)
os.rename("a", "b")
os.mkdir("next")
while not os.listdir(os.environ["TMPDIR"]): time.sleep(0.005)
libc.munmap(ctypes.c_void_p(mapping), 4)
os.chmod("b", 0o604)`), "")
	s.End()
	var heard []string
	for _, notice := range s.notices {
		heard = append(heard, fmt.Sprint(s.describe(notice.Change), " ", notice.Held, " ", notice.Stamp.Size))
	}
	expect(t, "notices", heard, []string{
		"create a false 0", "rename b a false 0", "mkdir next false 0", "write b true 0", "close b false 4",
		"setattr b mode false 0",
	})
}

func TestNoTruncationGoesOnWhereLandlockIgnoresIt(t *testing.T) {
	const code = `
import ctypes, os
for name in ("a", os.environ["TMPDIR"] + "/a"):
    with open(name, "w") as file: file.write("text")
    os.truncate(name, 2)
    print(os.path.getsize(name), os.fstat(os.open(name, os.O_TRUNC)).st_size, end=" ")
libc = ctypes.CDLL(None)
print(libc.open(b"/dev/null", os.O_TRUNC) > 0, libc.syscall(437, -100, b"a", bytes(24), 24) > 0)`
	s := newSandbox(t)
	expect(t, "since Linux 6.2", s.python(code), "2 0 2 0 True True\n")
	s.version = landlockRename
	expect(t, "before", s.python(code), "2 0 2 0 False False\n")
}
