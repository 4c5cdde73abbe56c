package broker

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/internal/trap"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// A Host decides on changes and hears of them. Its messages must arrive in the order in which they were given.
// Its methods are called one at a time.
type Host interface {
	// Ask waits for the verdict.
	Ask(protocol.Question) protocol.Verdict
	// Draft waits until the host has dealt with it.
	Draft(protocol.Draft)
	Notify(protocol.Notices)
	Refused(protocol.Refusal)
	Unnamed(protocol.Unnamed)
	// EndRun says that nothing more comes until the next run.
	EndRun()
}

// A Config describes a sandbox. Its paths are absolute, and those that do not exist are passed over.
type Config struct {
	// Root leads to the sandbox's root, if the guest is outside its namespaces. That must be the root of its mount
	// namespace, users and groups must have the same numbers in both, and its process 1 is no program's.
	Root string
	// Bind is needed with Root. It binds a socket to an absolute path from inside, under the umask of this process.
	Bind func(socket int, path string) error
	// Writable are the mounts in which the broker makes the calls. The program may connect to one that is a socket.
	Writable []string
	// Scratch are the folders in which the program may do as it likes.
	Scratch []string
	// Shared, if it is set, is one of those that other sandboxes have too, and is free of links. The sockets that they
	// serve there, as build daemons do, are out of reach.
	Shared string
	// Mounts says that the sandbox has mounts of its own, so that the terminals in /dev/pts are not the host's.
	Mounts bool
	Host   Host
}

// A zone says who writes in a part of the file system.
type zone int

const (
	// outside is where nobody does.
	outside zone = iota
	// scratch is where the program does.
	scratch
	// enclosing is a scratch folder with a writable mount below it. A Landlock rule for it would cover that too, so
	// the broker writes there, without asking.
	enclosing
	// writable is where the broker does, if the host agrees.
	writable
)

// A root is the top of a zone.
type root struct {
	path string
	zone zone
}

// A Broker serves one sandbox, for any number of listeners and runs.
type Broker struct {
	// Held gets a value, if it has none, when a change begins to wait for a run.
	Held chan struct{}

	config Config
	// roots has the longest path first.
	roots []root
	// rootFD and procSelfFD are open on the sandbox's root and on the guest's /proc/self/fd.
	rootFD, procSelfFD int

	mu sync.Mutex
	// run is nil between runs, when changes wait in held.
	run    *run
	held   []*trap.Call
	closed bool
	caller caller
	// landlock is the version of the ruleset that a call meets if it goes on, or 0.
	landlock int
	// writing has the paths of the files that were opened for writing and are not known to be closed.
	writing map[string]bool
	// mayHaveUnnamed says that a file in a writable mount has been made with no name, or has lost one.
	mayHaveUnnamed bool
	drafts         []*draft
	// aliases has paths of files whose descriptors may be unable to tell one.
	aliases map[string]inode
	// sockets has the socket files that the broker made, and whether each belongs to a substitute.
	sockets map[inode]bool
	// interrupted has, by thread, a call that was made but was interrupted before it got its result.
	interrupted map[int]*request
}

// New returns a Broker that is between runs.
func New(config Config) (*Broker, error) {
	b := &Broker{
		config: config, aliases: map[string]inode{}, sockets: map[inode]bool{},
		Held:        make(chan struct{}, 1),
		interrupted: map[int]*request{}, writing: map[string]bool{},
	}
	var err error
	if b.rootFD, err = openPath(unix.AT_FDCWD, cmp.Or(config.Root, "/"), 0); err != nil {
		return nil, fmt.Errorf("open the sandbox's root: %w", err)
	}
	if b.procSelfFD, err = openPath(unix.AT_FDCWD, "/proc/self/fd", 0); err != nil {
		_ = unix.Close(b.rootFD)
		return nil, fmt.Errorf("open /proc/self/fd: %w", err)
	}
	if top, err := b.pathOf(b.rootFD); top != "/" {
		b.Close()
		return nil, errors.Join(err, fmt.Errorf("the sandbox's root is at %q in its namespace, and not at /", top))
	}
	mounts := b.realPaths(config.Writable)
	for _, mount := range mounts {
		b.roots = append(b.roots, root{mount, writable})
	}
	for _, folder := range b.realPaths(config.Scratch) {
		if slices.ContainsFunc(mounts, func(mount string) bool { return hostpath.WithinAsWritten(folder, mount) }) {
			b.roots = append(b.roots, root{folder, enclosing})
		} else {
			b.roots = append(b.roots, root{folder, scratch})
		}
	}
	slices.SortStableFunc(b.roots, func(x, y root) int { return len(y.path) - len(x.path) })
	b.config.Writable = mounts
	return b, nil
}

func (b *Broker) realPaths(paths []string) (real []string) {
	for _, each := range paths {
		if fd, err := b.openInRoot(each); err == nil {
			if resolved, err := b.pathOf(fd); err == nil {
				real = append(real, resolved)
			}
			_ = unix.Close(fd)
		}
	}
	return real
}

func (b *Broker) openInRoot(file string) (int, error) {
	if b.config.Root == "" {
		return openPath(unix.AT_FDCWD, file, 0)
	}
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	for {
		// The kernel gives up if anything anywhere was renamed or mounted while it followed a "..".
		if fd, err := unix.Openat2(b.rootFD, file, &how); !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// inRoot returns the guest's path for an absolute one of the sandbox that has no link before its last name.
func (b *Broker) inRoot(file string) string {
	if b.config.Root == "" {
		return file
	}
	return ownLink(strconv.Itoa(b.rootFD)) + file
}

func (b *Broker) zoneOf(file string) zone {
	for _, root := range b.roots {
		if hostpath.WithinAsWritten(root.path, file) {
			return root.zone
		}
	}
	return outside
}

// folderZone returns the zone in which the name of file can be made, moved or removed.
func (b *Broker) folderZone(file string) zone { return b.zoneOf(path.Dir(file)) }

// Begin starts a run, and makes the changes that have waited for one. It may ask the host.
func (b *Broker) Begin(rules protocol.Writes) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	b.end()
	b.run = newRun(rules)
	b.askAboutOpenFiles()
	if b.mayHaveUnnamed {
		b.countUnnamed()
	}
	held := b.held
	b.held = nil
	for _, call := range held {
		b.handle(call)
	}
}

// End ends the run. When it returns, the host has been given all of its notices.
func (b *Broker) End() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.end()
}

func (b *Broker) end() {
	if b.run != nil {
		b.sendDrafts()
		b.run.lastSweep = time.Time{}
		b.report()
		b.config.Host.EndRun()
		b.run = nil
	}
}

// Close releases all that the Broker holds, and tells the host nothing more. Calls fail from then on.
func (b *Broker) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return
	}
	for _, call := range b.held {
		_ = call.Fail(unix.ECANCELED)
	}
	for _, draft := range b.drafts {
		_ = unix.Close(draft.fd)
	}
	for _, request := range b.interrupted {
		request.release()
	}
	b.config.Host.EndRun()
	b.caller.reset(0)
	_, _ = unix.Close(b.rootFD), unix.Close(b.procSelfFD)
	b.closed, b.run, b.held = true, nil, nil
}

// Handle answers a call, now or later. It lets those go on that have nothing to do with files.
func (b *Broker) Handle(call *trap.Call) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.handle(call)
}

// What can come of a request, besides success and an errno.
var (
	errContinue = errors.New("the kernel is to make the call")
	errNoRun    = errors.New("the call has to wait for a run")
	errBlocked  = errors.New("the call would block")
)

func (b *Broker) handle(call *trap.Call) {
	if b.closed {
		_ = call.Fail(unix.ECANCELED)
		return
	}
	if b.caller.pid != call.Pid {
		b.caller.reset(call.Pid)
	}
	b.sendDrafts()
	r := &request{Broker: b, call: call, result: -1}
	var err error
	if !r.resume() {
		err = r.perform()
	}
	for _, fd := range r.temporary {
		_ = unix.Close(fd)
	}
	errno := unix.EIO
	switch {
	case err == nil:
		r.succeed()
	case errors.Is(err, errContinue) && r.escapesLandlock:
		_ = call.Fail(unix.EACCES)
	case errors.Is(err, errContinue):
		_ = call.Continue()
	case errors.Is(err, errBlocked):
		r.retry()
	case errors.Is(err, errNoRun):
		b.held = append(b.held, call)
		select {
		case b.Held <- struct{}{}:
		default:
		}
	default:
		errors.As(err, &errno)
		_ = call.Fail(errno)
	}
}
