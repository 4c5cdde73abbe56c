package broker

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

const (
	// Notices wait for others for so long, or until there are so many.
	noticeDelay, maxNotices = 10 * time.Millisecond, 512
	// closeInterval is how often the files that stay open are checked.
	closeInterval = 50 * time.Millisecond
	maxAliases    = 64
	// freeTimeout is how long a run may change nothing before its folders are no longer free.
	freeTimeout = time.Second
)

// A run is what the broker knows between Begin and End. protocol.Writes has the rules for when it asks.
type run struct {
	rules protocol.Writes
	// free has the folders in which new names need no question.
	free map[string]bool
	// unreported has the paths that were made with no question, and whose notices have not been sent.
	unreported map[string]bool
	notices    protocol.Notices
	// latest is the last file that was opened, which is most often the next to have its attributes set.
	latest     inode
	latestPath string
	lastChange time.Time
	// lastSweep is when all open files were last checked.
	lastSweep time.Time
	// timer, unless it is nil, calls report when that is due.
	timer *time.Timer
	due   time.Time
	// refused has the paths that were reported, by error.
	refused map[string][]string
	// counting says that countUnnamed is at work.
	counting bool
	// keptByHost is the file of the last change, if the host answered its removal with Done.
	keptByHost string
}

func newRun(rules protocol.Writes) *run {
	return &run{rules: rules, free: map[string]bool{}, unreported: map[string]bool{}, refused: map[string][]string{}}
}

// change is the one way by which the broker changes what has a name. In a writable mount, the host decides first.
func (r *request) change(p *place, zone zone, change protocol.Change, call func() error) error {
	var err error
	switch {
	case p.nameless && !p.unlinked():
		return unix.EACCES // The file has other names, which are unknown and may be protected.
	case !r.call.Waiting():
		return unix.EINTR // So what was read under its Pid may have been another's.
	case zone != writable:
		if err = call(); err == nil {
			r.updatePaths(change)
		}
	case r.run == nil:
		return errNoRun
	default:
		verdict, asked := r.decide(change)
		if r.run.keptByHost = ""; verdict.Done && change.Op == protocol.Remove {
			r.run.keptByHost = change.Path
		}
		if verdict.Unfree {
			clear(r.run.free)
		}
		switch {
		case verdict.Errno != 0:
			return unix.Errno(verdict.Errno)
		case verdict.Draft:
			err = r.startDraft(change.Path)
		case verdict.Done && r.openFlags == 0: // The host cannot open a file for the program.
		case verdict.Recheck && (r.hasMoved(p) || r.source != nil && r.hasMoved(r.source)):
			err = unix.ENOENT
		default:
			err = call()
		}
		r.record(change, verdict, asked, err)
	}
	switch {
	case errors.Is(err, unix.EROFS):
		return r.refuse(change.Path, unix.EROFS)
	case errors.Is(err, unix.EBUSY) && r.isMountPoint(change.From):
		return r.refuse(change.From, unix.EBUSY)
	case errors.Is(err, unix.EBUSY):
		return r.refuse(change.Path, unix.EBUSY)
	}
	return err
}

// hasMoved reports whether p is no longer at the path that it was resolved to.
func (r *request) hasMoved(p *place) bool {
	if p.folder == r.procSelfFD {
		return !p.nameless && !r.isAt(p.path, &p.stat)
	}
	folder, err := r.folderPath(p.folder)
	return err != nil || path.Join(folder, p.name) != p.path
}

func (b *Broker) isMountPoint(file string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, b.inRoot(file), unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil &&
		stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// decide returns the verdict on a change, for which it asks the host unless the rules let it go ahead.
func (b *Broker) decide(change protocol.Change) (verdict protocol.Verdict, asked bool) {
	run := b.run
	if time.Since(run.lastChange) > freeTimeout {
		clear(run.free)
	}
	switch change.Op {
	case protocol.Create, protocol.Mkdir:
		if run.free[path.Dir(change.Path)] && run.isOrdinary(path.Base(change.Path)) {
			if change.Op == protocol.Mkdir {
				verdict.Free = change.Path
			}
			b.reportIfNearlyDue()
			return verdict, false
		}
	case protocol.SetAttr:
		if run.unreported[change.Path] {
			return verdict, false
		}
	}
	b.checkClosed(change.Path, change.From)
	return b.ask(change), true
}

func (b *Broker) ask(change protocol.Change) protocol.Verdict {
	return b.config.Host.Ask(protocol.Question{Earlier: b.run.takeNotices(), Change: change})
}

// isOrdinary reports whether a name is none of those that the host must be asked about, on any file system. Some
// ignore letter case, certain characters or a final dot, or have short names such as GIT~1.
func (run *run) isOrdinary(name string) bool {
	odd := func(c rune) bool { return c > '}' || c == ':' || c == '\\' }
	if strings.ContainsFunc(name, odd) || strings.HasSuffix(name, ".") || strings.HasSuffix(name, " ") {
		return false
	}
	name = strings.ToLower(name)
	return !slices.ContainsFunc(run.rules.Ask, func(pattern string) bool {
		matched, err := path.Match(pattern, name)
		return matched || err != nil
	})
}

// record notes the outcome of a change in a writable mount.
func (b *Broker) record(change protocol.Change, verdict protocol.Verdict, asked bool, err error) {
	run, notice := b.run, protocol.Notice{Change: change, Asked: asked}
	switch errno := unix.EAGAIN; {
	case err == nil:
		b.updatePaths(change)
		if verdict.Free != "" {
			run.free[verdict.Free] = true
		}
		if !asked {
			run.unreported[change.Path] = true
		}
	case !asked:
		return
	default:
		errors.As(err, &errno)
		notice.Errno = int(errno)
	}
	run.notices, run.lastChange = append(run.notices, notice), time.Now()
	if len(run.notices) >= maxNotices {
		b.report()
	} else if verdict.Recheck {
		b.flush()
	}
	b.reportAfter(noticeDelay)
}

// reportAfter has report called, and then again and again for as long as a file is open.
func (b *Broker) reportAfter(delay time.Duration) {
	run := b.run
	due := time.Now().Add(delay)
	if run.timer != nil && (run.due.Before(due) || !run.timer.Stop()) {
		return
	}
	run.due = due
	run.timer = time.AfterFunc(delay, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if run.timer = nil; b.run == run {
			if b.report(); len(b.writing) > 0 {
				b.reportAfter(closeInterval - time.Since(run.lastSweep))
			}
		}
	})
}

// reportIfNearlyDue is called between two files. A report that came between making a file and setting its attributes
// would turn those into questions, which have to wait until the host has dealt with all the notices before them.
func (b *Broker) reportIfNearlyDue() {
	if run := b.run; run.timer != nil && time.Until(run.due) < noticeDelay/4 && run.timer.Stop() {
		run.timer = nil
		b.report()
		b.reportAfter(noticeDelay)
	}
}

// report sends the notices, with those of the files that have been closed. A program such as npm has thousands open at
// once, so all but the newest are checked only every closeInterval.
func (b *Broker) report() {
	var files []string
	if run := b.run; time.Since(run.lastSweep) >= closeInterval {
		run.lastSweep, files = time.Now(), slices.Sorted(maps.Keys(b.writing))
	} else {
		for _, notice := range run.notices {
			files = append(files, notice.Path)
		}
	}
	b.checkClosed(slices.Compact(files)...)
	b.flush()
}

// updatePaths brings what the broker knows of paths up to date with a change that has been made.
func (b *Broker) updatePaths(change protocol.Change) {
	rekey(b.aliases, change)
	rekey(b.writing, change)
}

// rekey gives files the paths that they have once a change has been made.
func rekey[V any](files map[string]V, change protocol.Change) {
	if change.Op == protocol.Remove {
		delete(files, change.Path)
	}
	if change.Op != protocol.Rename && change.Op != protocol.Exchange {
		return
	}
	moved := map[string]V{}
	for file, value := range files {
		switch {
		case hostpath.WithinAsWritten(change.From, file):
			moved[change.Path+file[len(change.From):]] = value
		case !hostpath.WithinAsWritten(change.Path, file):
			continue
		case change.Op == protocol.Exchange:
			moved[change.From+file[len(change.Path):]] = value
		}
		delete(files, file)
	}
	maps.Copy(files, moved)
}

// addAlias remembers a path of a file. Few descriptors outlive many later files, so it need not keep many.
func (b *Broker) addAlias(stat *unix.Stat_t, file string) {
	if len(b.aliases) >= maxAliases {
		clear(b.aliases)
	}
	b.aliases[file] = inodeOf(stat)
}

// noteRemoval notes that what is at p is about to be moved, replaced or removed.
func (b *Broker) noteRemoval(p *place) {
	if b.run == nil || b.zoneOf(p.path) != writable {
		return
	}
	if p.is(unix.S_IFDIR) {
		goes := func(folder string, _ bool) bool { return hostpath.WithinAsWritten(p.path, folder) }
		maps.DeleteFunc(b.run.free, goes)
	} else if p.is(unix.S_IFREG) {
		b.countUnnamed()
	}
}

// flush sends the notices that have gathered.
func (b *Broker) flush() {
	if len(b.run.notices) > 0 {
		b.config.Host.Notify(b.run.takeNotices())
	}
}

// takeNotices returns the notices that are yet to be sent, which the caller must send.
func (run *run) takeNotices() protocol.Notices {
	notices := run.notices
	run.notices = nil
	clear(run.unreported)
	return notices
}
