package guest

import (
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/backend/guest/python"
)

// Bounds on what the shim may add to an Exit.
const (
	maxFaults = 16
	maxValue  = 4096
	maxStack  = 256 << 10
)

// lateVariables may be known only after an interpreter has started, and can still take effect in it.
var lateVariables = slices.Concat(
	proxyVariables, trustVariables, []string{"TZ", "PYTHONUNBUFFERED", "PYTHONPATH", "PATH"})

// canUse reports whether a process that is there already can run the program.
func (r *run) canUse(p *process) bool {
	return p.shim != nil && !r.IsCommand() && r.Connected.Terminal == nil && p.shim.environment.Equal(r.Environment) &&
		(!r.HomeLasts || !r.hasUserPackages())
}

// startPython hands the program to an interpreter, which it first starts if there is none.
func (r *run) startPython(env variables, interpreter string) error {
	if r.process == nil {
		if interpreter == "" {
			r.exit.NotFound = pythonName()
			return errNotFound
		}
		c := r.command(interpreter, nil, env)
		if err := r.startInterpreter(c, r.Connected.Terminal, settings(r.Environment, env, nil)); err != nil {
			return err
		}
		r.process.shim.environment = r.Environment
	}
	r.variables = env
	return nil
}

// request returns the message that has the shim run the program.
func (r *run) request() []byte {
	shim := r.process.shim
	fields := python.Fields{"workdir=" + r.Workdir, "private=" + r.private.path}
	for _, name := range lateVariables {
		if value, set := r.variables[name]; set && (shim.ahead || r.Turn != "") {
			fields = append(fields, "env="+name+"="+value)
		}
	}
	for _, arg := range r.Args {
		fields = append(fields, "arg="+arg)
	}
	fields.Add("file", r.File)
	fields.Add("module", r.Module)
	fields.Add("packages", r.Environment.Packages...)
	fields.Flag("changed", !shim.environment.Equal(r.Environment))
	fields.Flag("ahead", shim.ahead)
	fields.Flag("input", !r.Connected.Input || r.inputFile != nil)
	fields.Flag("channel", r.Connected.Channel)
	fields.Flag("hold", r.Connected.Hold)
	fields.Flag("advise", r.Advise)
	fields.Flag("buffered", r.Buffered)
	fields.Flag("turn", r.Turn != "" && runtime.GOOS != "windows")
	if r.TestRun != nil {
		fields.Add("part", r.TestRun.Part)
		fields.Add("stack", strconv.FormatInt(r.TestRun.Stack, 10))
	}
	return fields.Message(r.Source)
}

// handleReport acts on a report from the shim, and says whether it ends the turn.
func (r *run) handleReport(report python.Report) (ended bool) {
	p, value := r.process, func(i int) string { return report.Value(i)[:min(len(report.Value(i)), maxValue)] }
	switch report.Kind {
	case "":
		// The main thread comes last.
		r.stack = append(append(r.stack[max(len(r.stack)-maxStack, 0):], report.Value(0)...), '\n')
	case "about", "ready":
		p.handleReady(report)
	case "again":
		if p.shim.ahead {
			p.shim.ahead = false
			boot := python.Fields{"boot=1"}.Message([]byte(python.Boot))
			p.shim.send(boot, settings(r.Environment, r.variables, nil).Message(nil), r.request())
		}
	case "note":
		r.note("%s", value(0))
	case "habit":
		r.exit.Habit, r.exit.Faults, r.exit.Module = value(0), nil, ""
	case "module":
		if r.exit.Module == "" {
			r.exit.Module = value(0)
		}
	case "fault":
		fault := protocol.Fault{Errno: value(0)}
		for i := 1; i < min(len(report.Values), 5); i += 2 {
			fault.Paths = append(fault.Paths, protocol.FaultPath{Path: value(i), Missing: value(i + 1)})
		}
		if len(r.exit.Faults) < maxFaults {
			r.exit.Faults = append(r.exit.Faults, fault)
		}
	case "started":
		r.started = true
		r.interruptIfDue()
	case "done":
		if r.Turn != protocol.Cell {
			return false
		}
		r.exit.Code, r.exit.CPU = int(min(uint64(number(value(0))), 255)), time.Duration(number(value(1)))
		r.exit.PeakMemory, r.exit.Conflict = number(value(2)), value(3)
		if p.timeBefore += r.exit.CPU; r.exit.Conflict == "" {
			p.shim.environment = r.Environment
		}
		return true
	default:
		r.system.handleReport(report)
	}
	return false
}
