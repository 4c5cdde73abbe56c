package plugin

import (
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
)

// habitNote says what to do instead, if a model wrote its program as it would for a notebook or a lasting shell.
func (c *invocation) habitNote(box *sandbox.Sandbox, exit sandbox.Exit, end result.Ending) string {
	orRepl := func(which string) string { return c.session.ifOffered("repl", ", or use repl, which "+which) }
	// A call may be there for its effect, so it counts only if the program seems to have had none.
	idle := !exit.Printed && len(end.Changes)+len(end.Figures)+len(end.Denials)+len(exit.Notes) == 0
	switch habit := exit.Habit; {
	case habit == "value", habit == "call" && idle:
		return "the value of a last expression is not shown; print() it" + orRepl("shows it")
	case habit == "fence":
		return "code is run verbatim; send it without the ``` lines"
	case habit == "install":
		return "code is plain Python, so it cannot hold an install command; leave that line out. " +
			c.session.environments.Describe()
	case habit == "shell":
		return "code is plain Python, with no ! commands; use " +
			c.session.ifOffered("exec", "exec or ") + "subprocess.run"
	case habit == "magic":
		return "code is plain Python, with no % magics; leave that line out"
	case habit == "await":
		return "await needs an async def; put the code in one and call asyncio.run on it" +
			orRepl("allows it at the top")
	case habit == "name":
		return "no variable or import carries over from an earlier call; define it in this program" +
			orRepl("keeps them")
	case c.Tool == "python" && !end.Sandbox.Denied && missedTemporaryFile(box, exit):
		return "/tmp is empty at the start of each call; keep a file that a later call needs in the workspace" +
			orRepl("keeps its /tmp")
	case slices.ContainsFunc(end.Denials, func(denial result.Denial) bool { return denial.Target == "pypi.org:443" }):
		return "the package index is out of a program's reach. " + c.session.environments.Describe()
	}
	return ""
}

// missedTemporaryFile reports whether a program failed for want of a file in its private /tmp.
func missedTemporaryFile(box *sandbox.Sandbox, exit sandbox.Exit) bool {
	private := func(at protocol.FaultPath) bool {
		return strings.HasPrefix(at.Path, "/tmp/") && !box.View.Granted(at.Path)
	}
	return box.View.Confined() && slices.ContainsFunc(exit.Faults, func(fault protocol.Fault) bool {
		return fault.Errno == "ENOENT" && slices.ContainsFunc(fault.Paths, private)
	})
}

// ifOffered returns text, which names a tool, only if a caller can use that tool.
func (s *Session) ifOffered(tool, text string) string {
	if !slices.Contains(namesOf(s.tools), tool) {
		return ""
	}
	return text
}
