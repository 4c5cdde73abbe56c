package guest

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// Bounds on what a guest may say of writes.
const (
	maxUnanswered = 1 << 16
	maxRefusals   = 400
)

// diskQuotaExceeded is Linux's EDQUOT, as the payload of an answer.
const diskQuotaExceeded = "122"

// A Watcher is told of each path in a writable mount that a program is about to change for the first time. The
// program waits until the method returns, except for Created. Paths are the host's, and are the guest's word.
type Watcher interface {
	// MayWrite reports whether a path may be made or opened for writing. If not, the call fails with EDQUOT.
	MayWrite(path string) bool
	// Changing announces a change to what is at a path, if anything is.
	Changing(ctx context.Context, path string)
	// Moving announces that a folder is renamed from a path, or to it.
	Moving(ctx context.Context, path string)
	// Filling announces that new paths in a folder will come through Created.
	Filling(folder string)
	// Created lists paths at which there was nothing, in folders that the program made or is filling.
	Created(paths []string)
	// Resting says that until they are announced again no path will change, but for the files that are open.
	Resting(ctx context.Context, open []string)
	// Missed says why the program may have changed paths unannounced.
	Missed(reason string)
	// Unnamed says how many bytes are in open files that have no name.
	Unnamed(bytes int64)
}

// A Refusal is a write that the guest foresaw the sandbox refusing. The program may have carried on.
type Refusal struct {
	Errno string
	FaultPath
	// Probe says that programs try such a write only in case they can.
	Probe bool
}

// Watch makes the guest of a spec that is otherwise complete watch its programs' writes. Until the request comes,
// a write to a writable mount waits.
func Watch(spec *backend.Spec) {
	words := []string{"on"}
	add := func(path string) { words = append(words, hex.EncodeToString([]byte(hostpath.InGuest(path)))) }
	outer := ""
	for _, mount := range spec.Mounts {
		if mount.Access == backend.ReadWrite && (outer == "" || !hostpath.Within(outer, mount.Path)) {
			outer = mount.Path
			add(outer)
		}
	}
	for _, link := range spec.Links {
		if outer != "" {
			add(link.Path)
		}
	}
	spec.Env = append(slices.Clip(spec.Env), guestPrefix+"WATCH="+strings.Join(words, " "))
}

// confinement names what refuses a program's writes, which the guest cannot tell by looking.
func confinement(g backend.Guarantees) string {
	switch {
	case g.Mounts:
		return "mounts"
	case g.Files:
		return "rules"
	}
	return "nothing"
}

// onHost returns the host's own name for a path of the sandbox.
func onHost(links []backend.Link, path string) string {
	path = hostpath.FromGuest(path)
	for _, link := range links {
		if rest, found := strings.CutPrefix(path, link.Path); found && hostpath.Within(link.Path, path) {
			return link.Target + rest
		}
	}
	return path
}

// An answer lets a call that has stopped go on, or fails it.
type answer struct {
	question uint32
	errno    string
}

func (r *run) carryWrites(ctx context.Context, links []backend.Link) {
	var mu sync.Mutex
	var unsent []answer
	ready := make(chan struct{}, 1)
	r.handlers['w'] = func(f frame) error {
		errno := ""
		if r.Watcher != nil && !announce(ctx, r.Watcher, links, f.payload) {
			errno = diskQuotaExceeded
		}
		// Once the run is being stopped the watcher may have left its work undone, so no further change goes ahead.
		if f.stream == 0 || ctx.Err() != nil {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		if unsent = append(unsent, answer{f.stream, errno}); len(unsent) > maxUnanswered {
			return fmt.Errorf("%w: too many writes at once", errProtocol)
		}
		select {
		case ready <- struct{}{}:
		default:
		}
		return nil
	}
	r.senders = append(r.senders, func() {
		// The last answers are sent too, for a thread that outlasts its turn.
		for last := false; !last; {
			select {
			case <-r.done:
				last = true
			case <-ready:
			}
			mu.Lock()
			answers := unsent
			unsent = nil
			mu.Unlock()
			for _, a := range answers {
				_ = r.channel.send('A', a.question, []byte(a.errno))
			}
		}
	})
	r.handlers['r'] = func(f frame) error {
		if len(r.exit.Refusals) < maxRefusals && len(f.payload) < 3*maxFactBytes {
			r.exit.Refusals = append(r.exit.Refusals, parseRefusal(f))
		}
		return nil
	}
}

// announce passes the fields of a w frame on, and reports whether the call may go ahead.
func announce(ctx context.Context, watcher Watcher, links []backend.Link, payload []byte) bool {
	var created, open []string
	for key, value := range fields(payload) {
		switch path := onHost(links, value); key {
		case "write":
			if !watcher.MayWrite(path) {
				return false
			}
			watcher.Changing(ctx, path)
		case "change":
			watcher.Changing(ctx, path)
		case "move":
			watcher.Moving(ctx, path)
		case "fill":
			watcher.Filling(path)
		case "new":
			created = append(created, path)
		case "open":
			open = append(open, path)
		case "rest":
			watcher.Resting(ctx, open)
			open = nil
		case "unnamed":
			bytes, _ := strconv.ParseUint(value, 10, 60)
			watcher.Unnamed(int64(bytes))
		case "missed":
			watcher.Missed(inert.Line(value))
		}
	}
	if len(created) > 0 {
		watcher.Created(created)
	}
	return true
}

func parseRefusal(f frame) Refusal {
	refusal := Refusal{Probe: f.stream != 0}
	for key, value := range fields(f.payload) {
		switch key {
		case "errno":
			refusal.Errno = inert.Line(value)
		case "path":
			refusal.Path = value
		case "missing":
			refusal.Missing = value
		}
	}
	return refusal
}
