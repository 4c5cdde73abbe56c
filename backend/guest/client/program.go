package client

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// A Program is what to run, and what to connect it to.
type Program struct {
	protocol.Start

	// Stdin is read only a little ahead of the program. Nil means no input. Wait does not wait for a Read that is
	// under way when the program ends, and what that returns is dropped.
	Stdin io.Reader
	// Stdout and Stderr are written as output arrives, one at a time. Their errors are ignored.
	Stdout, Stderr io.Writer
	// Pipeline, if set, is where Stdout leads. Bulk output may then go there without passing Stdout.
	Pipeline *os.File
	// Terminal, if set, gives the program a controlling terminal of this size, which is fed Stdin and writes to Stdout.
	Terminal *protocol.Size
	// Channel, if set, gives the program a socket on its descriptor 3. It is called in a goroutine of its own with the
	// other end, which it must close.
	Channel func(io.ReadWriteCloser)
	// Asleep is told what a TestRun with ReportAsleep reports.
	Asleep func(bool)
	// Figure is given each PNG in order, in parts, up to one byte past protocol.MaxFigureBytes.
	Figure func(number int, part []byte)

	// Proxy serves a connection that the program made to its proxy.
	Proxy func(context.Context, *Conn)
	// Network serves those that it makes without one. It must be nil unless the sandbox has its own loopback.
	// A sandbox that takes turns keeps the Proxy and Network of its first.
	Network Network
	// Watcher decides on the program's writes, if the sandbox is Watched. Writes says which it is asked about.
	Watcher Watcher
	Writes  protocol.Writes

	// Cancel, if set, says how to kill the program when the context ends.
	Cancel func() protocol.Kill
}

// check refuses what could not be passed to a process.
func (p Program) check() error {
	texts := slices.Concat(p.Argv, p.Args, []string{p.Shell, p.File, p.Module, p.Workdir})
	if p.TestRun != nil {
		texts = append(texts, p.TestRun.Part)
	}
	for _, text := range texts {
		if strings.ContainsRune(text, 0) {
			return fmt.Errorf("a program's arguments cannot hold a NUL byte: %.80q", text)
		}
	}
	return nil
}
