package plugin

import (
	"maps"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
	"github.com/glovebox-sh/glovebox/plugin/internal/packages"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
	"github.com/glovebox-sh/glovebox/plugin/internal/sandbox/guest"
	"github.com/glovebox-sh/glovebox/plugin/internal/schema"
	"github.com/glovebox-sh/glovebox/policy"
)

// The limits on a program's arguments, which are within what Linux passes to a new process, and on its input.
const (
	maxWords     = 10000
	maxWordBytes = 128<<10 - 1
	maxArgvBytes = 1 << 20
	maxStdin     = 16 << 20
)

// A request is a call that runs a program, with its arguments checked. The tools that run programs differ only in the
// request that they build.
type request struct {
	// program has what the caller chose: what to run, its arguments and its input.
	program guest.Request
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
	justification string
}

// runSchemas returns the schemas of a tool that takes its own arguments beside those that readRequest reads.
func runSchemas(own schema.Properties, required ...string) (input, output schema.Schema) {
	maps.Copy(own, schema.Properties{
		"stdin":             schema.String("Text for standard input."),
		"workdir":           schema.String("Folder to run in. Default: the session's; a relative path starts there."),
		"timeout_ms":        schema.Number("Kill the program after this long. Not with run_in_background."),
		"run_in_background": schema.Boolean("For a server or a long run: return a job id at once, with no timeout."),
		"packages":          schema.List(`Requirements to install first, such as "httpx>=0.27".`, schema.String("")),
		"sandbox_permissions": schema.Enum(
			"Only to retry after a denial that offers it: a wider mode for this call, which the user must approve.",
			string(policy.WorkspaceWrite), string(policy.DangerFullAccess)),
		"justification": schema.String("With sandbox_permissions: one sentence for the user on why."),
	})
	output = schema.Of(result.Run{}, result.JobStarted{})
	return schema.Object(own, required...), output
}

// readRequest reads the arguments that python and exec share. What is wrong with them is left in args.
func readRequest(call Call, args *arguments.Object) request {
	req := request{
		workdir:    args.String("workdir"),
		packages:   args.Strings("packages", packages.MaxRequirements),
		timeout:    args.Milliseconds("timeout_ms"),
		background: args.Bool("run_in_background"),
	}
	req.lasting = req.background
	if stdin := args.String("stdin"); len(stdin) > maxStdin {
		args.Add("stdin %w of 16 MiB; keep the data in a workspace file", arguments.ErrTooMany)
	} else if stdin != "" {
		req.program.Stdin = strings.NewReader(stdin)
	}
	if console := call.Console; console != nil {
		req.program.Terminal, req.program.Signals = console.Terminal, console.Signals
		if console.Stdin != nil {
			req.program.Stdin = console.Stdin
		}
	}
	if req.background && req.timeout > 0 {
		args.Add("timeout_ms cannot be used with run_in_background; stop a job with job_kill")
	}
	if req.background && call.NoJobs {
		args.Add("run_in_background is not available here, since nothing could read the job; leave it out")
	}
	req.widerMode, req.justification = readEscalation(args)
	return req
}

func readEscalation(args *arguments.Object) (mode policy.Mode, justification string) {
	asked, justification := args.String("sandbox_permissions"), args.String("justification")
	if (asked == "") != (justification == "") {
		args.Add("sandbox_permissions and justification must be given together")
	}
	if asked == "" || justification == "" {
		return "", ""
	}
	mode, err := policy.ParseMode(asked)
	if err != nil {
		args.Add("sandbox_permissions: %w", err)
	}
	if justification = strings.TrimSpace(justification); justification == "" {
		args.Add("justification is blank; say in a sentence why the wider mode is needed")
	}
	return mode, justification
}

// checkWords faults words that could not be a process's arguments.
func checkWords(args *arguments.Object, name string, words []string) {
	total := 0
	for _, word := range words {
		if strings.ContainsRune(word, 0) {
			args.Add("%s has a NUL, which no program's argument can hold; pass such data on stdin or in a file", name)
			return
		}
		if total += len(word); len(word) > maxWordBytes || total > maxArgvBytes {
			args.Add("%s %w of 128 KiB for one argument and 1 MiB for all; pass long text on stdin or in a file",
				name, arguments.ErrTooMany)
			return
		}
	}
}
