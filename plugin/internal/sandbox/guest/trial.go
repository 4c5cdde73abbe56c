package guest

import (
	"fmt"
	"slices"
	"strconv"
	"time"
)

// MaxCollected bounds the bytes that a Trial collects.
const MaxCollected = 16 << 20

// A Trial runs a program for judging: in a new folder of the sandbox's own, in place of Workdir, that holds only Files.
type Trial struct {
	// Files are the folder's, by relative paths with slashes.
	Files map[string][]byte
	// Test is Python that runs after Source, in its namespace.
	Test string
	// CPU, unless it is zero, is the processor time after which the guest kills the program. Exit.CPU then passes it.
	CPU time.Duration
	// Collect names the files to bring back from the folder.
	Collect []string
}

// addFields adds the Trial's part of an R frame.
func (t *Trial) addFields(add func(key, value string)) {
	add("trial", strconv.FormatInt(t.CPU.Microseconds(), 10))
	add("test", t.Test)
	for _, name := range t.Collect {
		add("collect", name)
	}
}

// sendFiles comes before the request.
func (r *run) sendFiles() {
	if r.Trial == nil {
		return
	}
	for name, content := range r.Trial.Files {
		_ = r.channel.send('P', 0, slices.Concat([]byte(name), []byte{0}, content))
	}
}

func (r *run) carryTrial() {
	if r.Trial == nil {
		return
	}
	r.handlers['p'] = func(frame) error {
		r.exit.TestEnded = true
		return nil
	}
	r.exit.Collected = map[string][]byte{}
	size := 0
	r.handlers['c'] = func(f frame) error {
		if size += len(f.payload); size > MaxCollected || uint64(f.stream) >= uint64(len(r.Trial.Collect)) {
			return fmt.Errorf("%w: files that were not asked for", errProtocol)
		}
		name := r.Trial.Collect[f.stream]
		r.exit.Collected[name] = append(r.exit.Collected[name], f.payload...)
		return nil
	}
}
