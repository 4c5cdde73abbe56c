package main

import (
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/plugin"
)

// ourStdin returns stdin, or nothing if it is the terminal and we are a background job. A read would then stop us.
func ourStdin() io.Reader {
	if inBackground() {
		return strings.NewReader("")
	}
	return os.Stdin
}

// A terminal is the one that we run on. A program never gets it, only the bytes that pass to and from its own.
type terminal struct{ before *term.State }

// ourTerminal returns nil if a stream is redirected, since a terminal inside would mix the streams and alter them.
func ourTerminal() *terminal {
	for _, stream := range []*os.File{os.Stdin, os.Stdout, os.Stderr} {
		if !term.IsTerminal(int(stream.Fd())) {
			return nil
		}
	}
	if inBackground() {
		return nil
	}
	return &terminal{}
}

// inner describes the program's terminal, whose size follows ours.
func (*terminal) inner() *plugin.Terminal {
	size := func() plugin.TerminalSize {
		columns, rows, _ := term.GetSize(int(os.Stdout.Fd()))
		return plugin.TerminalSize{Rows: rows, Columns: columns}
	}
	changes, resized := windowChanges(), make(chan plugin.TerminalSize)
	go func() {
		for range changes {
			resized <- size()
		}
	}()
	return &plugin.Terminal{Size: size(), Resized: resized}
}

// makeRaw leaves echoing, editing and Ctrl-C to the program's terminal. It and restore do nothing if t is nil.
func (t *terminal) makeRaw() {
	if t != nil {
		t.before, _ = term.MakeRaw(int(os.Stdin.Fd()))
	}
}

func (t *terminal) restore() {
	if t != nil && t.before != nil {
		_ = term.Restore(int(os.Stdin.Fd()), t.before)
	}
}
