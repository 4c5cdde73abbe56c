// Package guest is the first process of a sandbox, or serves a template's forks from outside. It
// starts the program, carries its input, output and
// connections, makes its changes to the workspace, and ends it. The program cannot signal, trace or read it.
//
// The guest is the running binary itself, started again with [protocol.OptionsEnv] set and taken over while it
// initialises; importing this package is all that takes. So it needs nothing of an image. Package client is the host's
// end, and package delivery gets the binary into a container.
package guest

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// processors leaves one for the link while a program is being started and the last is being waited for.
const processors = 3

func init() {
	// A setuid program must not obey its caller's variables.
	if os.Getuid() != os.Geteuid() || os.Getgid() != os.Getegid() {
		return
	}
	if os.Getenv(protocol.ProofEnv) != "" {
		exitOn(proveIsolation())
	}
	if encoded := os.Getenv(protocol.OptionsEnv); encoded != "" {
		// This goroutine is tied to its thread, which makes it slow to wake.
		go func() {
			exitOn(start(encoded))
			os.Exit(0)
		}()
		select {}
	}
}

func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A guest serves one host. Only one goroutine uses its fields.
type guest struct {
	protocol.Options
	link   *protocol.Peer
	system *system
	root   root
	// inbox has the host's messages, and is closed when the host has gone.
	inbox   chan protocol.Message
	private *privateFolder
	// env is what every program starts with.
	env variables
	// python is the path of the sandbox's own interpreter, or "" if it has none.
	python string
	// process is the interpreter that was started ahead, or the program. It is nil if nothing is running.
	process *process
	limits  limitCounters
}

func start(encoded string) error {
	options, err := protocol.ParseOptions(encoded)
	if err != nil {
		return fmt.Errorf("the guest's options are damaged: %w", err)
	}
	g := newGuest(options, "")
	switch {
	case os.Getenv(protocol.ForksEnv) != "":
		return g.serveTemplate()
	case os.Getenv(protocol.TemplateEnv) != "":
		return g.startTemplate()
	}
	if runtime.GOMAXPROCS(0) > processors || runtime.NumCPU() < 2 {
		runtime.GOMAXPROCS(processors)
	}
	if err := shield(); err != nil {
		return err
	}
	g.link = connect()
	g.system = newSystem(options, g.link, nil)
	g.serve()
	return nil
}

func newGuest(options protocol.Options, root root) *guest {
	return &guest{
		Options: options, root: root, inbox: make(chan protocol.Message, 64), private: newPrivateFolder(root),
		limits: limitCounters{},
	}
}

// serve returns when the host has gone.
func (g *guest) serve() {
	defer g.private.remove()
	defer g.discard()
	g.setEnvironment(g.system.proxy)
	go g.receive()
	if !g.system.expectsCommand() {
		g.startAhead()
	}
	for m := range g.inbox {
		switch body := m.Body.(type) {
		case protocol.Hello:
			_ = g.link.Post(m.Answer(g.welcome(body)))
		case protocol.Start:
			g.run(body)
		}
	}
}

func (g *guest) receive() {
	defer close(g.inbox)
	err := g.link.Serve(func(m protocol.Message) error {
		if !g.system.serve(m) {
			g.inbox <- m
		}
		return nil
	})
	if errors.Is(err, protocol.ErrCorrupt) {
		fmt.Fprintln(os.Stderr, err)
	}
}

func (g *guest) welcome(hello protocol.Hello) protocol.Welcome {
	if hello.Python && g.process == nil && g.system.canFork() {
		g.startAhead()
	}
	w := g.system.welcome(hello)
	var err error
	switch {
	case g.python == "":
		w.NoPython = pythonName()
	case hello.Probe:
		w.Python, err = g.probe()
	case hello.Python && g.process != nil && g.process.shim.environment.IsZero():
		w.Python, err = g.awaitReady(g.process)
	}
	if err != nil {
		w.Error = err.Error()
	}
	return w
}

// discard kills whatever is running.
func (g *guest) discard() {
	if p := g.process; p != nil {
		p.kill()
		<-p.done()
		p.close()
		g.process = nil
	}
}

func (g *guest) note(format string, args ...any) {
	_ = g.link.Send(protocol.Note{Text: fmt.Sprintf(format, args...)})
}
