package guest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/guest/python"
)

// maxReport bounds a line from the shim.
const maxReport = 64 << 10

// A shim is the guest's hold on an interpreter.
type shim struct {
	requests *os.File
	// sent is closed when the latest message has been written.
	sent chan struct{}
	// reports is closed when the interpreter has ended, or become another program.
	reports chan python.Report
	closed  chan struct{}

	// environment is the one that it has, and ahead says that it was started before its request came.
	environment protocol.Environment
	ahead       bool
	// lasts says that it takes turns.
	lasts bool
	// about and ready are its reports from before and after it preloads, once they have been read.
	about, ready *python.Report
}

func newShim(requests, reports *os.File) *shim {
	s := &shim{requests: requests, reports: make(chan python.Report), closed: make(chan struct{})}
	go func() {
		defer close(s.reports)
		defer reports.Close()
		lines := bufio.NewScanner(reports)
		lines.Buffer(nil, maxReport)
		for lines.Scan() {
			select {
			case s.reports <- python.ParseReport(lines.Text()):
			case <-s.closed:
				return
			}
		}
		_, _ = io.Copy(io.Discard, reports) // The program writes to a descriptor that is not its own.
	}()
	return s
}

// send writes messages in the background. The interpreter may not read them for a while, or ever.
func (s *shim) send(messages ...[]byte) {
	earlier, sent := s.sent, make(chan struct{})
	s.sent = sent
	go func() {
		defer close(sent)
		if earlier != nil {
			<-earlier
		}
		_, _ = s.requests.Write(slices.Concat(messages...)) // If this fails, its status will say why.
	}()
}

// settings returns the first message to an interpreter that has these variables.
func settings(e protocol.Environment, env variables, preload []string) python.Fields {
	fields := python.Fields(slices.Clone(python.Modules()))
	fields.Add("compiled", os.Getenv(protocol.CompiledEnv))
	fields.Add("packages", e.Packages...)
	fields.Add("searched", env.folders("PYTHONPATH")...)
	fields.Add("preload", preload...)
	if !e.IsZero() {
		fields.Add("started", strconv.FormatInt(time.Now().UnixNano(), 10))
	}
	return fields
}

func bootArguments(interpreter string) []string {
	return []string{interpreter, "-X", "utf8", "-u", "-c", python.Boot}
}

// startInterpreter starts the shim in c.path, and sends it its settings.
func (g *guest) startInterpreter(c command, size *protocol.Size, settings python.Fields) error {
	p := g.newProcess(size)
	requests, reports := p.pipe(true), p.pipe(false)
	p.addInputFile()
	p.channel = p.socketPair()
	p.shim = newShim(requests, reports)
	c.argv = append(bootArguments(c.path), descriptorNames(p.theirs)...)
	if err := g.start(p, c); err != nil {
		return fmt.Errorf("cannot run %s: %w", c.path, err)
	}
	if !c.forked {
		p.shim.send(settings.Message(nil))
	}
	return nil
}

// expected returns the Environment in which to start an interpreter ahead, and whether one is to be started.
//
// Nothing that a program has written may take effect before a call answers for it. So that Environment is used only
// where every write and connection waits for the request.
func (g *guest) expected(trapped bool) (_ protocol.Environment, wanted bool) {
	wanted = g.Python && g.python != "" && g.startsClean()
	if trapped {
		return g.Environment, wanted
	}
	return protocol.Environment{}, wanted
}

// aheadOfRequest returns how to start an interpreter whose working directory is not yet known.
func (g *guest) aheadOfRequest(e protocol.Environment) command {
	env, interpreter, _ := g.activated(e)
	env.setFolders("PYTHONPATH", slices.DeleteFunc(env.folders("PYTHONPATH"), func(folder string) bool {
		return !filepath.IsAbs(folder) || e.IsZero() && g.isChangeable(folder)
	}))
	if g.HomeLasts && env["PYTHONNOUSERSITE"] == "" {
		env["PYTHONNOUSERSITE"] = untilRequest
	}
	return command{path: interpreter, env: env, dir: string(filepath.Separator)}
}

// startAhead gets an interpreter ready while the sandbox waits for its request.
func (g *guest) startAhead() {
	e, wanted := g.expected(g.system.trapsWrites())
	if !wanted {
		return
	}
	c := g.aheadOfRequest(e)
	var first python.Fields
	if c.forked = g.system.canFork() && e.IsZero(); !c.forked {
		first = settings(e, c.env, g.Preload)
	}
	// If a new interpreter fails to start, the request will meet the same error and report it.
	if g.startInterpreter(c, nil, first) == nil {
		g.process.shim.environment, g.process.shim.ahead = e, true
	} else if c.forked {
		g.startAhead() // It cannot be a fork this time.
	}
}

// awaitReady returns what an interpreter says of itself once it has started, or has got as far as it can without a
// run: a module that writes in the workspace as it is preloaded waits for one.
func (g *guest) awaitReady(p *process) (protocol.Python, error) {
	for held := false; p.shim.about == nil || p.shim.ready == nil && !held; {
		select {
		case <-g.system.heldWrites():
			held = true
		case report, open := <-p.shim.reports:
			if !open {
				return protocol.Python{}, g.diedStarting(p)
			}
			p.handleReady(report)
		case <-g.inbox: // The host sends nothing while it waits, so it has gone.
			return protocol.Python{}, io.EOF
		}
	}
	select {
	case <-p.done():
		return protocol.Python{}, g.diedStarting(p)
	default:
	}
	values := p.shim.about.Values
	return protocol.Python{Version: p.shim.about.Value(0), Sites: values[min(1, len(values)):]}, nil
}

func (p *process) handleReady(report python.Report) {
	if report.Kind == "about" {
		p.shim.about = &report
	}
	if report.Kind == "ready" && p.shim.ready == nil {
		p.shim.ready = &report
		p.timeBefore += time.Duration(number(report.Value(0)))
	}
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64)
	return n
}

func (g *guest) diedStarting(p *process) error {
	p.kill()
	<-p.done()
	said, _ := io.ReadAll(io.LimitReader(p.outputs[1].file, 4<<10))
	g.discard()
	switch {
	case len(said) > 0:
		return errors.New("the interpreter died: " + strings.TrimSpace(string(said)))
	case len(g.Preload) > 0:
		return errors.New("the interpreter died while it imported the --preload modules; is --memory enough?")
	}
	return errors.New("the interpreter died")
}

// probe describes the sandbox's own interpreter.
func (g *guest) probe() (protocol.Python, error) {
	g.discard()
	defer g.discard()
	c := g.aheadOfRequest(protocol.Environment{})
	maps.DeleteFunc(c.env, func(name, _ string) bool {
		return slices.Contains(startVariables, name) && slices.ContainsFunc(c.env.folders(name), g.isChangeable)
	})
	if err := g.startInterpreter(c, nil, settings(protocol.Environment{}, c.env, nil)); err != nil {
		return protocol.Python{}, err
	}
	return g.awaitReady(g.process)
}
