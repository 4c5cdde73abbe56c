package sandbox

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/docker/go-units"

	"github.com/glovebox-sh/glovebox/backend/guest/client"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/signals"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// Explain weighs an Exit against the policy, and returns the truth about the run.
func (s *Sandbox) Explain(exit Exit) result.Ending {
	end := result.Ending{
		Sandbox:    result.Sandbox{Mode: s.View.Mode, Enforcement: s.Enforcement, Backend: s.Info().Name},
		DurationMs: exit.Duration.Milliseconds(),
		Usage:      result.Usage{CPUMs: exit.CPU.Milliseconds(), PeakMemoryBytes: exit.PeakMemory},
		Limit:      s.limitHit(exit),
		ReadInput:  exit.ReadInput,
		Effects:    exit.effects,
		Unwatched:  s.Unwatched,
	}
	if exit.Signal != 0 {
		end.Signal = new(signals.Name(exit.Signal, s.OnHostPython()))
	} else {
		end.ExitCode = new(exit.Code)
	}
	if exit.Stopped && end.Limit != result.OutputLimit && !errors.Is(exit.cause, errDiskLimit) {
		end.TimedOut = errors.Is(exit.cause, errTimeout)
		end.Aborted = !end.TimedOut
	}

	hosts, more := exit.refused.list(exit.OwnPorts)
	end.Denials = slices.Concat(s.fileDenials(exit), hosts)
	end.Sandbox.Denied = len(end.Denials) > 0

	end.Notes = slices.Concat(s.notes(), exit.Notes, exit.effectNotes, s.advice(exit, len(hosts) > 0))
	if more {
		end.Notes = append(end.Notes, fmt.Sprintf("sandbox: more hosts were denied than the %d listed", maxDenials))
	}
	if end.TimedOut && exit.Stack != "" {
		end.Notes = append(end.Notes, "at the timeout: "+exit.Stack)
	}
	for i, denial := range end.Denials {
		end.Denials[i].Reason = s.launcher.config.Listed.Adjust(denial.Reason)
	}
	for i, note := range end.Notes {
		end.Notes[i] = s.launcher.config.Listed.Adjust(note)
	}
	return end
}

func (e Exit) failed() bool { return e.Code != 0 || e.Signal != 0 }

// met reports whether an error of this name led to the program's end.
func (e Exit) met(errno string) bool {
	return slices.ContainsFunc(e.Faults, func(fault protocol.Fault) bool { return fault.Errno == errno })
}

// mayLackSockets reports whether a program failed with EPERM, which is what a refused socket gives.
func (e Exit) mayLackSockets() bool {
	return e.met("EPERM") || slices.ContainsFunc(e.PermissionErrors, client.SaysEPERM)
}

// limitHit names the limit that a failed program ran into. That may be why it hung, so it is told beside a timeout.
func (s *Sandbox) limitHit(exit Exit) string {
	has := s.Info().Guarantees
	switch {
	case errors.Is(exit.cause, errOutputLimit):
		return result.OutputLimit
	case exit.diskFull:
		return result.DiskLimit
	case !exit.failed():
		return ""
	case exit.OutOfMemory && has.Memory:
		return result.MemoryLimit
	case (exit.OutOfPids || exit.met("EAGAIN")) && has.Pids:
		return result.PidsLimit
	}
	return ""
}

// advice explains what a program met only because it ran in a sandbox.
func (s *Sandbox) advice(exit Exit, hostsDenied bool) (notes []string) {
	has := s.Info().Guarantees
	if exit.OutOfMemory && has.Memory && !exit.failed() {
		notes = append(notes, fmt.Sprintf("a child process was killed at the memory limit of %s; "+
			"the operator can raise --memory", units.BytesSize(float64(s.spec.Limits.Memory))))
	}
	switch noRoute := exit.met("ENETUNREACH") || exit.met("ECONNREFUSED"); {
	case exit.failed() && exit.dialFailure != nil:
		notes = append(notes, "sandbox: "+exit.dialFailure.Message)
	case has.Network && !has.Loopback && (noRoute || exit.mayLackSockets()):
		notes = append(notes, "sandbox: programs here cannot use the network, not even localhost; "+
			"glovebox doctor says why")
	case has.Network && noRoute && !hostsDenied && s.launcher.config.Policy.NoProgramNetwork:
		notes = append(notes, "sandbox: localhost is the sandbox's own, and it has no other network")
	case has.Network && noRoute && !hostsDenied:
		notes = append(notes, "sandbox: localhost is the sandbox's own, and only TCP gets out, to what a rule "+
			"allows; the operator can add one with --allow-net HOST:PORT")
	}
	if path := s.hiddenAmong(exit.PermissionErrors); path != "" {
		notes = append(notes, "sandbox: "+inert.Line(path)+" cannot be opened, because the operator hid it (--hide); "+
			"if git tracks it, git update-index --skip-worktree has git pass over it")
	}
	isConfig := func(complaint string) bool { return strings.Contains(complaint, "could not write config file") }
	if s.needsMounts() && slices.ContainsFunc(exit.PermissionErrors, isConfig) {
		notes = append(notes, "sandbox: git's config is read-only, because this backend cannot judge a change to it; "+
			"pass the setting with git -c, or open the file with --write .git/config")
	}
	if exit.Left != "" {
		notes = append(notes, fmt.Sprintf("a background process (%s) was ended with the program; to keep a server "+
			"running, start it without & as a job (run_in_background), or in a glovebox exec of its own",
			inert.LineOf(exit.Left, 50)))
	}
	if exit.NotFound != "" {
		notes = append(notes, fmt.Sprintf("%s was not found; %s", inert.LineOf(exit.NotFound, 100), s.howToGet(exit)))
	}
	return notes
}

// hiddenAmong returns a hidden path that a command seems to complain of. Reads are not watched, so only its words tell.
func (s *Sandbox) hiddenAmong(complaints []string) string {
	for _, complaint := range complaints {
		words := strings.FieldsFunc(complaint, func(r rune) bool { return strings.ContainsRune(` /:'"‘’()`, r) })
		for _, path := range s.View.Files().Hidden {
			if slices.Contains(words, filepath.Base(path)) {
				return path
			}
		}
	}
	return ""
}

// howToGet says how to make a command available. A tenant is told nothing of what the host has.
func (s *Sandbox) howToGet(exit Exit) string {
	if s.OnHostPython() && !s.View.Tenant && s.View.Confined() && s.View.Root != "" {
		if found := s.onHostPath(exit.NotFound); found != "" {
			return fmt.Sprintf("the host has it outside the sandbox, and the operator can show it with --read %s",
				found)
		}
	}
	switch {
	case strings.ContainsRune(exit.NotFound, ' '):
		return "that was taken as one name; give a program and each of its arguments as separate words"
	case strings.ContainsRune(exit.NotFound, '/') && !filepath.IsAbs(exit.NotFound):
		return "check the path, which starts at the working directory"
	}
	const fromPackage = "if a Python package provides it, name that in packages (--with on the command line); " +
		"otherwise "
	if s.OnHostPython() {
		return fromPackage + "install it on the host"
	}
	return fromPackage + "the operator can add it to the image"
}

// onHostPath returns the folders, as arguments of --read, that hold a command which the sandbox does not show.
func (s *Sandbox) onHostPath(command string) string {
	// The name is the guest's word. It is only looked up, and only where no program can have made a link.
	if strings.ContainsRune(command, '/') && (!filepath.IsAbs(command) || s.View.Granted(command)) {
		return ""
	}
	path, err := exec.LookPath(command)
	if err != nil || s.View.Granted(path) {
		return ""
	}
	folders := inert.Word(filepath.Dir(path))
	if real, err := filepath.EvalSymlinks(path); err == nil && filepath.Dir(real) != filepath.Dir(path) {
		folders += " --read " + inert.Word(filepath.Dir(real))
	}
	return folders
}
