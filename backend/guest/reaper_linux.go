package guest

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/tracer"
	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/python"
	"github.com/glovebox-sh/glovebox/backend/internal/rights"
	"github.com/glovebox-sh/glovebox/backend/internal/stage"
)

// A reaper is the first process of a forked sandbox, whose guest is outside. It is a stage, and does only what has to
// be done inside: it forks commands, reaps, and makes and binds sockets.
type reaper struct {
	template *template
	conn     *stage.Conn
	// itself is its pidfd, and top the sandbox's root folder. rulesets has the sandbox's Landlock rules, if any.
	itself, top      int
	rulesets, cgroup []int
	root             root
	// shielded is set once a child has been started. From then on no other process can enter the sandbox.
	shielded bool

	// running is the latest child.
	running atomic.Pointer[tracer.Ending]
	// reaped is the processor time of all that had ended when a child last did.
	reaped atomic.Int64
	// gone is closed when the reaper has.
	gone chan struct{}

	// mu is held while an answer is awaited. ready has the sockets that came unasked, by their kind, for IPv4.
	mu      sync.Mutex
	ready   map[int]int
	answers chan stage.Report
}

// newReaper takes the descriptors that one has handed back. It closes link if the reaper dies, so that the host asks
// its backend why.
func newReaper(t *template, conn *stage.Conn, fds, cgroup []int, link io.Closer) *reaper {
	r := &reaper{
		template: t, conn: conn, itself: fds[stage.ReaperItself], top: fds[stage.ReaperRoot],
		rulesets: fds[stage.ReaperRuleset:], cgroup: cgroup,
		ready: map[int]int{unix.SOCK_STREAM: fds[stage.ReaperStream], unix.SOCK_DGRAM: fds[stage.ReaperDatagram]},
		gone:  make(chan struct{}), answers: make(chan stage.Report, 1),
	}
	r.root = root("/proc/self/fd/" + strconv.Itoa(r.top))
	go func() {
		r.listen()
		_ = link.Close()
		close(r.gone)
		r.finish(r.running.Swap(nil), stage.Report{Status: unix.WaitStatus(unix.SIGKILL)})
	}()
	return r
}

func (r *reaper) listen() {
	for {
		report, err := r.conn.Next()
		if err != nil {
			return
		}
		if report.Ended {
			go r.finish(r.running.Swap(nil), report)
		}
		if report.Answer {
			r.answers <- report
		}
	}
}

// finish kills what a child has left, and then says that it has ended.
func (r *reaper) finish(ending *tracer.Ending, report stage.Report) {
	if ending == nil {
		return
	}
	if ending.Status = report.Status; report.Children {
		ending.Left = r.root.processes().InBackground()
		report, _ = r.ask(stage.KillAll())
	}
	r.reaped.Store(max(r.reaped.Load(), int64(report.CPU)))
	ending.LargestProcess = report.LargestProcess
	close(ending.Done)
}

// ask has the reaper run a script. An error is a bare errno.
func (r *reaper) ask(script *stage.Script, fds ...int) (stage.Report, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.conn.Send(script, fds...) != nil {
		_ = r.conn.Close() // That ends it, if it has not ended already.
	}
	select {
	case report := <-r.answers:
		return report, errors.Unwrap(report.Err(script))
	case <-r.gone:
		return stage.Report{}, unix.ESRCH
	}
}

// socket returns a new socket of the sandbox's network, which does not block.
func (r *reaper) socket(family, kind int) (int, error) {
	r.mu.Lock()
	fd, found := r.ready[kind]
	if found = found && family == unix.AF_INET; found {
		delete(r.ready, kind)
	}
	if r.mu.Unlock(); found {
		return fd, nil
	}
	report, err := r.ask(stage.Socket(family, kind))
	if err != nil {
		return -1, err
	}
	return report.FDs[0], nil
}

func (r *reaper) bind(socket int, path string) error {
	umask := unix.Umask(0)
	unix.Umask(umask)
	_, err := r.ask(stage.BindSocket(path, umask), socket)
	return err
}

// reapedTime is exact between programs, and in ticks while one runs.
func (r *reaper) reapedTime() time.Duration {
	if r.running.Load() != nil {
		return r.root.processes().Reaped()
	}
	return time.Duration(r.reaped.Load())
}

func (r *reaper) close() {
	_ = r.conn.Close()
	<-r.gone
	r.mu.Lock()
	defer r.mu.Unlock()
	for kind, fd := range r.ready {
		rights.Close(fd)
		delete(r.ready, kind)
	}
	rights.Close(r.itself, r.top)
	rights.Close(r.rulesets...)
}

// awaitIfDying returns once the link is closed, if the sandbox has been killed. Its files vanish before we hear of
// that, so that a program seems to be missing.
func (s *system) awaitIfDying() {
	if s.reaper != nil {
		_, _ = s.reaper.ask(stage.KillAll())
	}
}

// startInFork starts a child of the reaper, or of the template's interpreter. It takes the rules and the filter that
// a starter would have given it.
func (s *system) startInFork(c command) (*child, error) {
	r, started := s.reaper, &child{Ending: &tracer.Ending{Done: make(chan struct{})}}
	rulesets := r.rulesets
	if s.ruleset >= 0 {
		rulesets = append(slices.Clip(rulesets), s.ruleset)
	}
	confined := stage.Child{Terminal: c.terminal, Rulesets: len(rulesets), Filter: s.filter, Umask: r.template.umask}
	var fds []int
	for number, file := range c.files {
		fds, confined.Descriptors = append(fds, int(file.Fd())), append(confined.Descriptors, number)
	}
	parent, script := r.conn, (*stage.Script)(nil)
	if fds = append(fds, rulesets...); c.forked {
		copy(confined.Descriptors[3:], python.Descriptors[:])
		parent, script = r.template.interpreter, r.template.inside.Interpreter(confined, len(r.cgroup))
		fds = slices.Concat([]int{r.itself}, r.cgroup, fds)
	} else {
		script = r.template.inside.ForkCommand(confined)
	}

	r.shielded = true
	r.running.Store(started.Ending)
	conn, report, err := parent.Fork(script, fds...)
	if err == nil && c.forked {
		_ = conn.Close()
		if _, err = r.ask(stage.Adopt(int(report.Status))); err != nil {
			rights.Close(report.FDs...)
		}
	}
	if err != nil {
		r.running.Store(nil)
		_, _ = r.ask(stage.KillAll())
		return nil, err
	}
	started.pid = report.Pid
	if s.raiseOOMScore(started.pid); s.filter != nil {
		s.tracer.Store(tracer.Trace(started.pid))
		go trap.Serve(report.FDs[0], s.handle)
	}
	if c.forked {
		return started, nil // It waits for its request.
	}
	err = conn.Exec(stage.ExecCommand(c.path, c.argv, c.env.list(), c.dir, c.stack))
	if _ = conn.Close(); err != nil {
		<-started.Done
		errno, _ := errors.AsType[unix.Errno](err)
		return nil, cmp.Or(errno, unix.ESRCH)
	}
	return started, nil
}
