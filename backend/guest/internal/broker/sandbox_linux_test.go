package broker

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/internal/kernel"
)

// The main thread never exits, so it must not be the one that gets confined.
func init() { runtime.LockOSThread() }

// TestMain makes the tests' process like a guest: it has no capabilities over files, and is not dumpable.
func TestMain(m *testing.M) {
	const switchUser = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID // One test needs these, and files ignore them.
	header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if unix.Capget(&header, &sets[0]) == nil && sets[0].Permitted&^switchUser != 0 {
		_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		sets = [2]unix.CapUserData{{Effective: switchUser, Permitted: switchUser}}
		_ = unix.Capset(&header, &sets[0])
		panic(unix.Exec("/proc/self/exe", os.Args, os.Environ()))
	}
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	os.Exit(m.Run())
}

// A sandbox is a Broker with a workspace and a scratch folder, and its Host.
type sandbox struct {
	*Broker
	t                             *testing.T
	workspace, scratch, elsewhere string
	handler                       func(*trap.Call)
	// version, unless it is zero, is an older one of Landlock.
	version int
	// decide gives the verdicts, unless it is nil.
	decide                    func(protocol.Change) protocol.Verdict
	noLandlock, interruptible bool

	heard    sync.Mutex
	asked    []string
	notices  protocol.Notices
	refusals []protocol.Refusal
	drafts   []protocol.Draft
	unnamed  func(bytes int64)
}

func newSandbox(t *testing.T, adjust ...func(*sandbox, *Config)) *sandbox {
	t.Helper()
	if kernel.Landlock() < landlockTruncate {
		t.Skip("this needs Landlock from Linux 6.2 or later")
	}
	top, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	s := &sandbox{t: t, workspace: top + "/workspace", scratch: top + "/scratch", elsewhere: top + "/else"}
	for _, folder := range []string{s.workspace, s.scratch, s.elsewhere} {
		must(t, os.Mkdir(folder, 0o755))
	}
	config := Config{Writable: []string{s.workspace}, Scratch: []string{s.scratch}, Host: s}
	for _, each := range adjust {
		each(s, &config)
	}
	s.Broker, err = New(config)
	must(t, err)
	s.handler, s.unnamed = s.Handle, func(int64) {}
	s.Begin(protocol.Writes{Ask: []string{".git", "*.hook"}, CountUnnamed: true})
	t.Cleanup(s.Close)
	return s
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *sandbox) short(text string) string {
	return strings.NewReplacer(s.workspace+"/", "", s.elsewhere, "ELSE").Replace(text)
}

func (s *sandbox) Ask(question protocol.Question) protocol.Verdict {
	change := question.Change
	s.Notify(question.Earlier)
	s.hear(func() { s.asked = append(s.asked, s.describe(change)) })
	if s.decide == nil {
		return protocol.Verdict{}
	}
	return s.decide(change)
}

func (s *sandbox) describe(change protocol.Change) string {
	return s.short(strings.TrimSpace(fmt.Sprintf("%s %s %s", change.Op, change.Path, change.From+change.Attr)))
}

func (s *sandbox) hear(record func()) {
	s.heard.Lock()
	defer s.heard.Unlock()
	record()
}

func (s *sandbox) Draft(d protocol.Draft)     { s.hear(func() { s.drafts = append(s.drafts, d) }) }
func (s *sandbox) Notify(n protocol.Notices)  { s.hear(func() { s.notices = append(s.notices, n...) }) }
func (s *sandbox) Refused(r protocol.Refusal) { s.hear(func() { s.refusals = append(s.refusals, r) }) }
func (*sandbox) EndRun()                      {}
func (s *sandbox) Unnamed(u protocol.Unnamed) { s.unnamed(u.Bytes) }

func (s *sandbox) sh(script string) string { return s.exec("/bin/sh", "-c", script) }

func (s *sandbox) python(code string, arguments ...string) string {
	return s.exec(python(s.t), append([]string{"-B", "-c", code}, arguments...)...)
}

func python(t *testing.T) string {
	found, err := exec.LookPath("python3")
	if err != nil {
		t.Skip("this needs python3")
	}
	return found
}

// exec runs a program in the workspace as a guest would, and returns its output.
func (s *sandbox) exec(program string, arguments ...string) string {
	s.t.Helper()
	var output strings.Builder
	cmd := exec.Command(program, arguments...)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.workspace, strings.NewReader(""), &output, &output
	cmd.Env = append(os.Environ(), "TMPDIR="+s.scratch, "ELSE="+s.elsewhere, "LC_ALL=C")
	listeners, failure := make(chan int), make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		listener, err := s.confineThread()
		if err == nil {
			err = cmd.Start()
		}
		failure <- err
		listeners <- listener
	}()
	must(s.t, <-failure)
	served := make(chan bool)
	go func() {
		trap.Serve(<-listeners, s.handler)
		close(served)
	}()
	if err := cmd.Wait(); err != nil {
		fmt.Fprint(&output, err)
	}
	<-served
	return s.short(output.String())
}

func (s *sandbox) confineThread() (listener int, err error) {
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	if !s.noLandlock {
		ruleset, err := s.ruleset(cmp.Or(s.version, kernel.Landlock()))
		if err != nil {
			return -1, err
		}
		defer unix.Close(ruleset)
		if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(ruleset), 0, 0); errno != 0 {
			return -1, errno
		}
	}
	if s.interruptible {
		return installAsOnOlderKernels(trap.Filter(true))
	}
	return trap.Install(trap.Filter(true))
}

func installAsOnOlderKernels(code []byte) (int, error) {
	program := unix.SockFprog{Len: uint16(len(code) / 8), Filter: (*unix.SockFilter)(unsafe.Pointer(&code[0]))}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
