package client

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// Bounds on what a guest may send besides output.
const (
	maxNotes      = 8
	maxNoteLength = 1000
	maxFaults     = 16
	maxFactBytes  = 4096
	maxOwnPorts   = 64
	maxSignal     = 127
)

const statusNotFound = 127

// An Exit is how a program ended. What is text in it is fit to be shown, but for paths, none of which may be opened.
// Stack is on one line.
type Exit struct {
	protocol.Exit
	// Stopped says that the context ended the program.
	Stopped bool
	// Reported says that the guest gave this account, and so that everything is dead.
	Reported bool
	// PermissionErrors are those of a failed command's last lines which say that something was denied or busy.
	PermissionErrors []string
	// Collected holds the files that a TestRun asked for.
	Collected map[string][]byte
	// Refusals are known only in a sandbox that is Watched.
	Refusals []protocol.Refusal
	Notes    []string
}

func (e *Exit) addNote(text string) {
	if note := inert.LineOf(text, maxNoteLength); len(e.Notes) < maxNotes && !slices.Contains(e.Notes, note) {
		e.Notes = append(e.Notes, note)
	}
}

// set takes the guest's account, within bounds.
func (e *Exit) set(said protocol.Exit) error {
	if said.Code < 0 || said.Signal < 0 || said.Signal > maxSignal || said.Code != 0 && said.Signal != 0 {
		return fmt.Errorf("%w: a bad exit status", protocol.ErrCorrupt)
	}
	for _, text := range []*string{&said.NotFound, &said.Conflict, &said.Module, &said.Habit} {
		*text = inert.Line(*text)
	}
	said.CPU, said.PeakMemory = max(said.CPU, 0), max(said.PeakMemory, 0)
	said.OwnPorts = said.OwnPorts[:min(len(said.OwnPorts), maxOwnPorts)]
	said.Faults = said.Faults[:min(len(said.Faults), maxFaults)]
	for i, fault := range said.Faults {
		paths := slices.DeleteFunc(fault.Paths, func(at protocol.FaultPath) bool {
			return max(len(at.Path), len(at.Missing)) > maxFactBytes
		})
		said.Faults[i] = protocol.Fault{Errno: inert.Line(fault.Errno), Paths: paths[:min(len(paths), 2)]}
	}
	e.Exit, e.Reported = said, true
	return nil
}

// finalExit adds what the host can tell from the program's input and output.
func (p *Process) finalExit() Exit {
	exit := p.exit
	exit.Stack = describeStack(exit.Stack, p.program.Start)
	if err := p.inputErr.Load(); err != nil {
		exit.Notes = append(exit.Notes, "the program's input was cut short: "+inert.Line((*err).Error()))
	}
	if exit.Code != 0 {
		exit.PermissionErrors = complaints(p.last.String())
	}
	if exit.Code != statusNotFound {
		exit.NotFound = ""
	} else if exit.NotFound == "" {
		exit.NotFound = missingCommand(p.last.String())
	}
	return exit
}

// missingCommand returns the command that a shell's last output says that it could not find, if any.
func missingCommand(output string) string {
	complaint := regexp.MustCompile(
		`(?m)^\S+: (?:(?:line )?\d+: )?(?:exec: )?(.+?): (?:command not found|not found|No such file or directory)\r?$`)
	if found := complaint.FindAllStringSubmatch(output, -1); found != nil {
		return inert.Line(found[len(found)-1][1])
	}
	return ""
}

func complaints(output string) (lines []string) {
	for line := range strings.Lines(output) {
		if strings.Contains(line, "Permission denied") || strings.Contains(line, "Device or resource busy") ||
			SaysEPERM(line) {
			lines = append(lines, inert.Line(line))
		}
	}
	return lines
}

// SaysEPERM reports whether a line of output tells of that error, in the words of C, Go or Node.
func SaysEPERM(line string) bool {
	return strings.Contains(strings.ToLower(line), "operation not permitted") || strings.Contains(line, "EPERM")
}
