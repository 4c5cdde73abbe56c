package guest

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/guest/python"
)

// stackDumpTime is how long Python has to flush its output and write its stack. The host waits a second in all.
const stackDumpTime = 400 * time.Millisecond

// A run takes one program, or one turn of an interpreter, from Start to Exit.
type run struct {
	*guest
	protocol.Start
	// Environment is the Start's, and not the one that the guest expected.
	Environment protocol.Environment
	exit        protocol.Exit

	// variables are those of a Python program.
	variables variables
	// folder is a TestRun's, and inputFile has its input, if that is to be a file.
	folder    *os.Root
	inputFile *os.File
	// asleep says that its processor time has stayed at lastUsed.
	asleep   bool
	lastUsed time.Duration
	// reports is the shim's, or nil if there is no shim to be heard.
	reports <-chan python.Report
	stack   []byte

	// killed is the host's request, if it has made one. At the deadline, the gentler ways have failed.
	killed   *protocol.Kill
	deadline <-chan time.Time
	// signalled says that the host has sent a signal, so that what is left may only be slower to obey it.
	signalled bool
	// started says that a cell has begun. Before that, an interrupt would be lost or would end the interpreter.
	started bool
}

func (g *guest) run(start protocol.Start) {
	r := &run{guest: g, Start: start, Environment: start.Environment}
	first := g.process == nil || g.process.shim == nil || !g.process.shim.lasts
	if first && g.process != nil && !r.canUse(g.process) {
		g.discard()
	}
	g.system.count(start.IsCommand())
	g.system.begin(start.Connected)
	if err := r.begin(first); err != nil {
		g.discard()
		g.system.awaitIfDying()
		r.fail(err)
	} else {
		r.follow()
	}
	g.system.end(&r.exit)
	g.sendFigures()
	if r.folder != nil {
		r.sendCollected()
		_ = r.folder.Close()
	}
	g.limits.report(g.root, &r.exit)
	_ = g.link.Send(r.exit)
}

// begin gets the program going. first is not set for an interpreter's later turns.
func (r *run) begin(first bool) error {
	if r.Turn == protocol.Pause {
		if first {
			return errors.New("there is no interpreter")
		}
		return nil
	}
	if first && len(r.CA) > 0 {
		if err := r.trust(r.CA); err != nil {
			return err
		}
	}
	if first && r.CargoConfig != "" {
		r.configureCargo()
	}
	env, interpreter, note := r.activated(r.Environment)
	if note != "" {
		r.note("%s", note)
	}
	if _, chosen := env["PYTHONUNBUFFERED"]; r.Live && !chosen {
		env["PYTHONUNBUFFERED"] = "1"
	}
	if r.TestRun != nil {
		if err := r.setUpTestRun(); err != nil {
			return err
		}
	}
	if r.IsCommand() {
		if err := r.storeInput(nil); err != nil {
			return err
		}
		return r.startCommand(env)
	}
	if err := r.startPython(env, interpreter); err != nil {
		return err
	}
	if err := r.storeInput(r.process.inputFile); err != nil {
		return err
	}
	r.process.shim.lasts = r.Turn != ""
	r.process.shim.send(r.request())
	return nil
}

// storeInput takes all the input into a file, if the program is to have it so. file may be nil, for a new one.
func (r *run) storeInput(file *os.File) error {
	if r.TestRun == nil || !r.TestRun.InputFile || !r.Connected.Input {
		return nil
	}
	p := &process{inputFile: file}
	if file == nil {
		p.addInputFile()
	}
	hosts := p.pipe(true)
	if p.failure != nil {
		return p.failure
	}
	ours := p.theirs[len(p.theirs)-1]
	defer ours.Close()
	r.handOver(protocol.Stdin, hosts)
	r.inputFile = p.inputFile
	_, err := io.Copy(r.inputFile, ours)
	_, _ = r.inputFile.Seek(0, io.SeekStart)
	return err
}

func (r *run) handOver(number int, conn io.ReadWriteCloser) {
	_ = r.link.Post(protocol.Message{Body: protocol.Descriptor{Number: number}, Conn: conn})
}

// fail ends a run whose program could not be started, as a shell would.
func (r *run) fail(err error) {
	if r.exit.Code = notRunnable; r.exit.NotFound != "" {
		r.exit.Code = notFound
	}
	_ = r.link.Send(protocol.Output{Stderr: true, Data: []byte("glovebox: " + err.Error() + "\n")})
}

// connect joins the program's descriptors to the host.
func (r *run) connect() {
	p := r.process
	if p.stdin != nil && r.Connected.Input && r.inputFile == nil {
		r.handOver(protocol.Stdin, p.stdin)
	} else {
		_ = p.stdin.Close()
	}
	if r.Connected.Channel {
		if conn, err := asConn(p.channel); err == nil {
			r.handOver(protocol.Channel, conn)
		}
	}
	p.stdin = nil
	for _, o := range p.outputs {
		o.forward(r.link, r.Connected.Pipeline && !o.stderr && p.terminal == nil && r.link.PassesDescriptors())
	}
}

// follow returns when the program or the turn has ended, and its output is sent.
func (r *run) follow() {
	p := r.process
	r.connect()
	if p.shim != nil {
		r.reports = p.shim.reports
	}
	r.exit.Alive = r.wait()
	for _, o := range p.outputs {
		o.flush()
	}
	if p.shim != nil && p.shim.ahead && p.shim.ready != nil && p.shim.ready.Value(1) != "" {
		r.note("--preload failed for %s", p.shim.ready.Value(1))
		p.shim.ahead = false
	}
	if r.exit.Alive {
		r.exit.Interrupted = r.killed != nil
		return
	}
	r.fillExit()
	r.warnOfLostPackages()
	r.discard()
}

// wait serves the host and the shim until the end, and reports whether an interpreter is left alive.
func (r *run) wait() (alive bool) {
	p, inbox := r.process, r.inbox
	var sample <-chan time.Time
	if r.Turn == "" {
		sample = time.After(sampleInterval)
	}
	timeCheck, sleepCheck := r.nextTimeCheck(0), r.nextSleepCheck()
	for {
		select {
		case <-p.done():
			return false
		case m, open := <-inbox:
			if !open {
				inbox = nil
				p.kill()
			} else if r.handleMessage(m.Body) {
				return true
			}
		case report, open := <-r.reports:
			if !open {
				r.reports = nil
			} else if r.handleReport(report) {
				return true
			}
		case <-sample:
			sample = r.sampleMemory()
		case <-timeCheck:
			timeCheck = r.checkTime()
		case <-sleepCheck:
			sleepCheck = r.checkSleep()
		case <-r.deadline:
			if r.killed.Interrupt {
				r.kill(protocol.Kill{Stack: r.killed.Stack})
			} else {
				p.kill()
			}
		}
	}
}

// handleMessage acts on a message from the host, and says whether it ends the turn.
func (r *run) handleMessage(body any) (ended bool) {
	switch body := body.(type) {
	case protocol.Signal:
		r.signalled = true
		r.process.signalGroup(syscall.Signal(body.Number))
	case protocol.Size:
		if r.process.terminal != nil {
			r.process.terminal.resize(body)
		}
	case protocol.Kill:
		if body.Interrupt && r.Turn == protocol.Pause {
			r.killed = &body
			return true
		}
		r.kill(body)
	}
	return false
}

func (r *run) kill(how protocol.Kill) {
	r.killed = &how
	switch {
	case how.Interrupt:
		r.deadline = time.After(protocol.InterruptGrace)
		r.interruptIfDue()
	case (how.Stack || r.Buffered) && r.reports != nil:
		r.deadline, r.stack = time.After(stackDumpTime), nil
		r.process.signal(dumpStackSignal)
	default:
		r.process.kill()
	}
}

func (r *run) interruptIfDue() {
	if r.started && r.killed != nil && r.killed.Interrupt {
		r.process.signalGroup(syscall.SIGINT)
	}
}

// fillExit fills in the Exit of a program that has ended.
func (r *run) fillExit() {
	p := r.process
	// Only a descendant that escaped can keep the pipe open.
	for timeout := time.After(stackDumpTime); r.reports != nil; {
		select {
		case report, open := <-r.reports:
			if !open {
				r.reports = nil
			} else if report.Kind != "done" {
				r.handleReport(report)
			}
		case <-timeout:
			r.reports = nil
		}
	}
	var largest int64
	r.exit.Code, r.exit.Signal, largest = p.status()
	if !r.signalled && r.killed == nil {
		r.exit.Left = p.left()
	}
	if r.killed != nil && r.exit.Signal == int(dumpStackSignal) {
		r.exit.Signal = int(syscall.SIGKILL)
	}
	if r.killed != nil && r.killed.Stack {
		r.exit.Stack = string(r.stack)
	}
	r.exit.CPU = max(r.exit.CPU, r.system.reapedTime()-p.timeBefore)
	r.exit.PeakMemory = max(r.exit.PeakMemory, largest)
	r.exit.ReadInput = p.shim != nil && !r.Connected.Input && wasRead(p.inputFile)
}
