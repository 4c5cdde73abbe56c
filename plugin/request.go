package plugin

import (
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
	"github.com/glovebox-sh/glovebox/policy"
)

// The limits on a program's arguments, which are within what Linux passes to a new process.
const (
	maxWordBytes = 128<<10 - 1
	maxArgvBytes = 1 << 20
)

// A request is a call that runs a program, with its arguments checked. The tools that run programs differ only in the
// request that they build.
type request struct {
	// program has what the caller chose: what to run, its arguments and its input.
	program sandbox.Program
	// text is what runs, as it is shown to a person, hashed for the audit log and made a job's label.
	text      []byte
	isCommand bool
	// file is the host's file that the source came from, if any.
	file string

	workdir, saveTo string
	packages        []string
	timeout         time.Duration
	background      bool
	// lasting says that the sandbox outlives the call, as a job's or an interpreter's does.
	lasting bool
	// widerMode is asked for in place of the session's, if it is set.
	widerMode     policy.Mode
	allow         Allow
	justification string
}

// RunArgs are the arguments that python and exec share.
type RunArgs struct {
	Stdin   string `json:"stdin" help:"Text for standard input."`
	Workdir string `json:"workdir" help:"Folder to run in. Default: the session's; a relative path starts there."`

	Timeout time.Duration `json:"timeout_ms" help:"Kill the program after this long. Not with run_in_background."`

	Background bool `json:"run_in_background" help:"For a server or long run: returns a job id at once; no timeout."`

	Packages []string `json:"packages" max:"1000" help:"Requirements to install first, such as \"httpx>=0.27\"."`

	Allow Allow `json:"allow" help:"Paths and host:port to add to this call's sandbox, if the user approves."`

	WiderMode     widerMode `json:"sandbox_permissions"`
	Justification string    `json:"justification" help:"With allow or sandbox_permissions: why, in a sentence."`
}

type widerMode string

func (widerMode) Schema() schema.Schema {
	const help = "Only to retry after a denial that offers it: a wider mode for this call, which the user must approve."
	modes := []string{string(policy.WorkspaceWrite), string(policy.DangerFullAccess)}
	return schema.Schema{Type: "string", Description: help, Enum: modes}
}

// runResults are the results of python and exec.
var runResults = []any{result.Run{}, result.JobStarted{}}

// readRequest checks the arguments that python and exec share.
func (c *invocation) readRequest(args RunArgs) request {
	req := request{
		workdir: args.Workdir, packages: args.Packages, timeout: args.Timeout,
		background: args.Background, lasting: args.Background,
	}
	req.program.Advise = c.Console == nil
	if args.Stdin != "" {
		req.program.Stdin = strings.NewReader(args.Stdin)
	}
	if console := c.Console; console != nil {
		req.program.Signals = console.Signals
		if terminal := console.Terminal; terminal != nil {
			req.program.Terminal, req.program.Resized = &terminal.Size, terminal.Resized
		}
		if console.Stdin != nil {
			req.program.Stdin = console.Stdin
		}
	}
	if req.background && req.timeout > 0 {
		c.faults.Add("timeout_ms cannot be used with run_in_background; stop a job with job_kill")
	}
	if req.background && c.NoJobs {
		c.faults.Add("run_in_background is not available here, since nothing could read the job; leave it out")
	}
	req.allow = args.Allow
	req.widerMode, req.justification = readEscalation(args, c.faults)
	return req
}

func readEscalation(args RunArgs, faults *arguments.Faults) (mode policy.Mode, justification string) {
	asks := args.WiderMode != "" || !args.Allow.empty()
	switch justification = strings.TrimSpace(args.Justification); {
	case asks != (args.Justification != ""):
		faults.Add("allow or sandbox_permissions and justification must be given together")
	case asks && justification == "":
		faults.Add("justification is blank; say in a sentence why the access is needed")
	}
	if args.WiderMode == "" {
		return "", justification
	}
	mode, err := policy.ParseMode(string(args.WiderMode))
	if err != nil {
		faults.Add("sandbox_permissions: %w", err)
	}
	return mode, justification
}

// checkWords faults words that could not be a process's arguments.
func checkWords(faults *arguments.Faults, name string, words []string) {
	total := 0
	for _, word := range words {
		if strings.ContainsRune(word, 0) {
			faults.Add("%s has a NUL, which no program's argument can hold; pass such data on stdin or in a file", name)
			return
		}
		if total += len(word); len(word) > maxWordBytes || total > maxArgvBytes {
			faults.Add("%s %w of 128 KiB for one argument and 1 MiB for all; pass long text on stdin or in a file",
				name, arguments.ErrTooMany)
			return
		}
	}
}
