package guest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// Bounds on what a guest may send besides output.
const (
	maxFigures     = 16
	MaxFigureBytes = 8 << 20
	maxNotes       = 8
	maxNoteLength  = 1000
	maxFaults      = 16
	maxFactBytes   = 4096
	maxOwnPorts    = 64
)

// An Exit is how a program ended.
//
// All but Stopped is the guest's word, which the program may have forged. It is bounded and fit to be shown, but it
// is no proof, and no path in it may be opened. Only closing the sandbox makes sure that everything has ended.
type Exit struct {
	// Code is the exit status, unless Signal is set.
	Code, Signal int
	// Stopped says that the context ended the program.
	Stopped bool
	// OutOfMemory says that the memory limit killed a process, even if the program then succeeded.
	// OutOfPids says that a program which failed had been refused a process or thread.
	OutOfMemory, OutOfPids bool
	// Reported says that the guest gave this account, and claims that everything is dead.
	Reported bool

	// CPU and PeakMemory, in bytes, are those of the program and its descendants, without the supervisor.
	// The memory of several processes together is sampled, so a brief peak may be missed.
	CPU        time.Duration
	PeakMemory int64
	// Stack is where a Python program's threads were when it was stopped, on one line.
	Stack string
	// NotFound is the command for want of which the status is 127. One that exists but cannot be run gives 126.
	NotFound string
	// Complaints are those of a failed command's last lines which say that permission was denied.
	Complaints []string
	// ReadInput says that a Python program with no Stdin, or one of its descendants, tried to read some.
	ReadInput bool
	// Alive says that the interpreter of a Turn is ready for another. Conflict, if set, is a module that is in use and
	// that the Environment would have replaced, so the Cell was not run.
	Alive, interrupted bool
	Conflict           string
	// TestEnded says that a Trial's Test ran to its end, and Collected holds the files that it asked for.
	TestEnded bool
	Collected map[string][]byte

	Faults []Fault
	// Refusals are known only in a sandbox that is Watched.
	Refusals []Refusal
	// Module is one that the program failed to import.
	Module string
	// Habit names something that the program did as if it were in a notebook. gb_habits.py has the names.
	Habit string
	Notes []string
	// OwnPorts are localhost ports on which the program reached itself.
	OwnPorts []string
}

// A Fault is an OSError that ended the program or led to its end.
type Fault struct {
	Errno string // such as EROFS
	Paths []FaultPath
}

// A FaultPath is a path of a Fault, with links resolved. It may hold any character.
type FaultPath struct {
	Path string
	// Missing is the topmost part of Path that the sandbox lacks, if any.
	Missing string
}

func (e *Exit) addNote(f frame) error {
	note := inert.LineOf(string(f.payload), maxNoteLength)
	if len(e.Notes) < maxNotes && !slices.Contains(e.Notes, note) {
		e.Notes = append(e.Notes, note)
	}
	return nil
}

func (e *Exit) addOwnPort(f frame) error {
	number, err := strconv.ParseUint(string(f.payload), 10, 16)
	port := strconv.FormatUint(number, 10)
	if err == nil && len(e.OwnPorts) < maxOwnPorts && !slices.Contains(e.OwnPorts, port) {
		e.OwnPorts = append(e.OwnPorts, port)
	}
	return nil
}

func (e *Exit) setFacts(f frame) error {
	e.Faults, e.Module = nil, ""
	for key, value := range fields(f.payload) {
		last := len(e.Faults) - 1
		switch {
		case len(value) > maxFactBytes:
		case key == "command":
			e.NotFound = inert.Line(value)
		case key == "habit":
			e.Habit = inert.Line(value)
		case key == "module" && e.Module == "":
			e.Module = inert.Line(value)
		case key == "errno" && len(e.Faults) == maxFaults:
			return nil
		case key == "errno":
			e.Faults = append(e.Faults, Fault{Errno: inert.Line(value)})
		case key == "path" && last >= 0 && len(e.Faults[last].Paths) < 2:
			e.Faults[last].Paths = append(e.Faults[last].Paths, FaultPath{Path: value})
		case key == "missing" && last >= 0 && len(e.Faults[last].Paths) > 0:
			paths := e.Faults[last].Paths
			paths[len(paths)-1].Missing = value
		}
	}
	return nil
}

func (e *Exit) setStatus(f frame) error {
	reported := false
	for key, value := range fields(f.payload) {
		// This many bits leave room to turn microseconds into a Duration.
		amount, _ := strconv.ParseUint(value, 10, 50)
		switch key {
		case "code":
			code, err := strconv.Atoi(value)
			if err != nil || code < -127 {
				return fmt.Errorf("%w: a bad exit status", errProtocol)
			}
			e.Code, e.Signal, reported = max(code, 0), max(-code, 0), true
		case "cpu":
			e.CPU = time.Duration(amount) * time.Microsecond
		case "memory":
			e.PeakMemory = int64(amount)
		case "alive":
			e.Alive = true
		case "interrupted":
			e.interrupted = true
		case "conflict":
			e.Conflict = inert.Line(value)
		case "read":
			e.ReadInput = true
		case "limit":
			e.OutOfMemory = e.OutOfMemory || value == "memory"
			e.OutOfPids = e.OutOfPids || value == "pids"
		}
	}
	if e.Reported = reported; !reported {
		return fmt.Errorf("%w: no exit status", errProtocol)
	}
	return nil
}

const statusNotFound = 127

// missingCommand returns the command that a shell's last output says that it could not find, if any.
func missingCommand(output string) string {
	complaint := regexp.MustCompile(
		`(?m)^\S+: (?:(?:line )?\d+: )?(?:exec: )?(.+?): (?:command not found|not found|No such file or directory)\r?$`)
	if found := complaint.FindAllStringSubmatch(output, -1); found != nil {
		return inert.Line(found[len(found)-1][1])
	}
	return ""
}

func permissionErrors(output string) (lines []string) {
	for line := range strings.Lines(output) {
		if strings.Contains(line, "Permission denied") {
			lines = append(lines, inert.Line(line))
		}
	}
	return lines
}
