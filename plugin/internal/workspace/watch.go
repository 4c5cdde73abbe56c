package workspace

import (
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	// coverInterval is how often a Watch looks whether each covered file is still the one that was covered.
	coverInterval = 30 * time.Millisecond
	// rescanInterval is how often it looks for new secrets, unless the top folder's time tells of one sooner.
	rescanInterval = time.Second
)

// A Watch follows the files that a sandbox's mounts cover. Linux drops a mount when the host replaces the file under
// it, as editors do, and none can be added for a file that is new, so the sandbox must then end.
type Watch struct {
	guard *Guard
	// covered has what was at each path, or nil. Each such file is kept open, so that no other gets its number.
	covered map[string]fs.FileInfo
	open    []*os.File
	// reads tells which stand-ins are read. Those in unwatched are taken to be, since it cannot tell.
	reads     notifier
	unwatched []string
	stop      chan struct{}
}

// Watch calls exposed, once and with a note that says why, if a program could read what it must not. decided says that
// the Guard is told of the program's own writes, so that any other new secret is the user's.
func (g *Guard) Watch(decided bool, exposed func(note string)) *Watch {
	v := g.view
	w := &Watch{guard: g, covered: map[string]fs.FileInfo{}, stop: make(chan struct{})}
	for _, path := range v.files.Hidden {
		w.covered[path], _ = os.Lstat(path)
	}
	for _, s := range v.secrets {
		if w.covered[s.path] = s.info; !w.reads.watch(v.standIn(s), fileReads) {
			w.unwatched = append(w.unwatched, v.standIn(s))
		}
	}
	for path, info := range w.covered {
		if info != nil && info.Mode().IsRegular() {
			if file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
				w.open = append(w.open, file)
			}
		}
	}
	go func() {
		if path := w.run(decided); path != "" {
			exposed(inert.Line("sandbox: the run was ended, because " + path + " is hidden or holds a secret, and " +
				"was replaced or created on the host, which a running sandbox cannot cover; start it again"))
		}
	}()
	return w
}

// run returns the first path that is exposed, or "" once the Watch is closed.
func (w *Watch) run(decided bool) string {
	v := w.guard.view
	ticker := time.NewTicker(coverInterval)
	defer ticker.Stop()
	// The first look can wait, unless something was changed while the View was made, or just before.
	top, config := modified(v.Root), modified(v.git.GitDir+"/config")
	earliest, latest := time.Now(), v.made.Add(rescanInterval)
	if recently := v.made.Add(-rescanInterval); top.After(recently) || config.After(recently) {
		top = time.Time{}
	}
	for {
		select {
		case <-w.stop:
			return ""
		case <-ticker.C:
		}
		for path, then := range w.covered {
			if now, err := os.Lstat(path); err == nil && (then == nil || !os.SameFile(then, now)) {
				return path
			}
		}
		w.guard.keepWriting()

		began := time.Now()
		nowTop, nowConfig := modified(v.Root), modified(v.git.GitDir+"/config")
		if !decided || began.Before(earliest) || began.Before(latest) && nowTop.Equal(top) && nowConfig.Equal(config) {
			continue
		}
		if path := w.newSecret(); path != "" {
			return path
		}
		// A file may be written just after it is made, so one more look follows a change.
		pause := 20 * time.Since(began)
		earliest, latest = began.Add(pause), began.Add(max(pause, rescanInterval))
		if !nowTop.Equal(top) {
			latest = earliest
		}
		top, config = nowTop, nowConfig
	}
}

// newSecret returns a file that should have a stand-in and has none.
func (w *Watch) newSecret() string {
	v := w.guard.view
	now, err := v.workspace.View(v.site)
	if err != nil {
		return ""
	}
	for _, s := range now.secrets {
		if _, covered := w.covered[s.path]; !covered {
			return s.path
		}
	}
	return ""
}

// Read returns a note for each stand-in that has been read since it was last asked.
func (w *Watch) Read() (notes []string) {
	v := w.guard.view
	read := slices.Clone(w.unwatched)
	w.reads.take(func(path, _ string) { read = append(read, path) })
	for _, s := range v.secrets {
		if slices.Contains(read, v.standIn(s)) && len(notes) < maxDenials {
			// Sandboxes share the file, and Linux does not say which of them has read it.
			notes = append(notes, inert.Line("sandbox: a stand-in for "+s.path+" was read during the run, with "+
				"glovebox-hidden for each secret; to show the real file, add --read "+inert.Word(s.path)))
		}
	}
	return notes
}

// Close ends the Watch.
func (w *Watch) Close() {
	close(w.stop)
	w.reads.close()
	for _, file := range w.open {
		_ = file.Close()
	}
}
