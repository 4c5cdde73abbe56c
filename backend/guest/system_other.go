//go:build !linux

package guest

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/guest/python"
)

// dumpStackSignal is SIGVTALRM, on which the shim writes its stack and dies.
const dumpStackSignal = syscall.Signal(26)

// On other systems the guest confines nothing, and has no network to relay.
type system struct{ proxy string }

type reaper struct{}

func newSystem(protocol.Options, *protocol.Peer, *reaper) *system { return &system{} }

func shield() error {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	return nil
}

func connect() *protocol.Peer { return protocol.NewGuest(os.Stdin, os.Stdout, nil) }

func (*system) welcome(protocol.Hello) protocol.Welcome {
	return protocol.Welcome{Untrapped: "only Linux can stop a program's calls"}
}

func (*system) serve(protocol.Message) bool { return false }
func (*system) trapsWrites() bool           { return false }
func (*system) reapedTime() time.Duration   { return childrensTime() }
func (*system) begin(protocol.Connected)    {}
func (*system) handleReport(python.Report)  {}
func (*system) end(*protocol.Exit)          {}
func (*system) canFork() bool               { return false }
func (*system) expectsCommand() bool        { return false }
func (*system) awaitIfDying()               {}
func (*system) count(bool)                  {}
func (*guest) serveTemplate() error         { return errors.ErrUnsupported }
func (*guest) startTemplate() error         { return errors.ErrUnsupported }
func proveIsolation() error                 { return errors.ErrUnsupported }
func mountedNoExec(string) bool             { return false }
func wasRead(*os.File) bool                 { return false }

func (p *process) addInputFile() {
	var err error
	p.inputFile, err = os.Open(os.DevNull)
	p.theirs, p.failure = append(p.theirs, p.inputFile), errors.Join(p.failure, err)
}

// A child is a process that the guest has started.
type child struct {
	pid     int
	process *os.Process
	state   *os.ProcessState
	ended   chan struct{}
}

func (*system) start(c command) (*child, error) {
	attributes := &os.ProcAttr{Dir: c.dir, Env: c.env.list(), Files: c.standardFiles(), Sys: c.attributes()}
	process, err := os.StartProcess(c.path, c.argv, attributes)
	if err != nil {
		return nil, err
	}
	started := &child{pid: process.Pid, process: process, ended: make(chan struct{})}
	go func() {
		defer close(started.ended)
		started.state, _ = process.Wait()
		started.killGroup()
	}()
	return started, nil
}

func (c *child) done() <-chan struct{} { return c.ended }

func (*child) left() string { return "" }

func (c *child) status() (code, signal int, largest int64) {
	if status := c.state.Sys().(syscall.WaitStatus); status.Signaled() {
		return 0, int(status.Signal()), c.largest()
	}
	return c.state.ExitCode(), 0, c.largest()
}

func (*system) heldWrites() <-chan struct{} { return nil }
