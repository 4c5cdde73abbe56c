package guest

import (
	"bytes"
	"errors"
	"io"
	"os"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// A command is what the system is asked to start.
type command struct {
	path string
	argv []string
	env  variables
	dir  string
	// files are its descriptors, from 0.
	files []*os.File
	// terminal says that the first of them is to be its controlling terminal.
	terminal bool
	// stack, unless it is zero, is the limit on its stack.
	stack int64
	// forked says that it is the interpreter which the template has ready.
	forked bool
}

// A process is a child of the guest, with the guest's ends of its descriptors. Those that it lacks are nil.
type process struct {
	*child
	stdin   *os.File
	outputs []*output
	// inputFile can stand in for the pipe on stdin. Its access time, 0 at first, tells whether anything read it.
	inputFile *os.File
	channel   *os.File
	terminal  *terminal
	shim      *shim
	// timeBefore is the processor time of the guest's children that is not the program's.
	timeBefore time.Duration

	// theirs are the child's ends, until it has started. failure is why one of them could not be made.
	theirs  []*os.File
	failure error
}

// pipe returns our end of a new pipe, which the child reads or else writes.
func (p *process) pipe(childReads bool) *os.File {
	ours, theirs, err := os.Pipe()
	if childReads {
		ours, theirs = theirs, ours
	}
	p.theirs, p.failure = append(p.theirs, theirs), errors.Join(p.failure, err)
	return ours
}

// newProcess makes the first three descriptors: a terminal if size is set and the sandbox has one, and otherwise pipes.
func (g *guest) newProcess(size *protocol.Size) *process {
	p := &process{timeBefore: g.system.reapedTime()}
	p.stdin = p.pipe(true)
	if size != nil {
		var err error
		if p.terminal, err = openTerminal(g.root, *size); err == nil {
			p.outputs = []*output{{file: p.terminal.master}}
			go p.terminal.feed(p.theirs[0])
			p.theirs = []*os.File{p.terminal.slave, p.terminal.slave, p.terminal.slave}
			return p
		}
		g.note("the program has no terminal: this sandbox cannot open one (%v)", err)
	}
	p.outputs = []*output{{file: p.pipe(false)}, {file: p.pipe(false), stderr: true}}
	return p
}

// start starts the process with the descriptors that were made for it. One that fails is closed.
func (g *guest) start(p *process, c command) error {
	c.files, c.terminal = p.theirs, p.terminal != nil
	if _, named := c.env["TERM"]; c.terminal && !named {
		c.env["TERM"] = "xterm-256color"
	}
	err := p.failure
	if err == nil {
		p.child, err = g.system.start(c)
	}
	for _, file := range p.theirs {
		// We keep a terminal open, or it would hang up while the program had no descriptor on it.
		if file != p.inputFile && (p.terminal == nil || file != p.terminal.slave) {
			_ = file.Close()
		}
	}
	if err != nil {
		p.close()
		return err
	}
	g.process = p
	return nil
}

func (p *process) close() {
	files := []*os.File{p.stdin, p.inputFile, p.channel}
	for _, o := range p.outputs {
		files = append(files, o.file)
	}
	if p.terminal != nil {
		files = append(files, p.terminal.slave)
	}
	if p.shim != nil {
		files = append(files, p.shim.requests)
		close(p.shim.closed)
	}
	for _, file := range files {
		_ = file.Close()
	}
}

// A terminal is a pseudo-terminal.
type terminal struct{ master, slave *os.File }

// feed types the program's input.
func (t *terminal) feed(input *os.File) {
	defer input.Close()
	const controlD = "\x04"
	// Input ends with a key. In the middle of a line, the first press only sends that line.
	end := controlD
	for buffer := make([]byte, 32<<10); ; {
		n, err := input.Read(buffer)
		if err != nil {
			_, _ = io.WriteString(t.master, end)
			return
		}
		if end = controlD; !bytes.ContainsAny(buffer[n-1:n], "\r\n") {
			end += controlD
		}
		if _, err := t.master.Write(buffer[:n]); err != nil {
			return
		}
	}
}
