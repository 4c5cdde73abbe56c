package main

// This file has what the DeepSeek Harness plugin starts. plugin/dsh is the other end.

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/mcpserver"
	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// serveDSH does not check the current folder, since each call names its workspace.
func serveDSH(s *config.Settings) error {
	s.Listen = "" // The same config may serve a team too.
	ctx := interruptible()
	session, end, err := pooledSession(s, true)
	if err != nil {
		return err
	}
	defer end()
	maxMode, _ := policy.ParseMode(s.MaxMode) // It has been checked, and may be empty.
	return mcpserver.ServeStdio(ctx, mcpserver.NewDSH(session, buildVersion(), maxMode))
}

// shellVariables are those that DSH sets to drive a shell: no colour or pager, and a prompt that it can recognise.
var shellVariables = []string{
	"NO_COLOR", "TERM", "PAGER", "GIT_PAGER", "PS1", "PROMPT_COMMAND", "DSH_SHELL", "DSH_SESSION_ID",
}

// execForDSH runs a command of DSH's own shell. The session's workspace and mode replace the config's, as they do in
// a call to serveDSH. DSH keeps the time, and starts us in the command's working directory.
func (r *consoleRun) execForDSH(flags *config.Flags, sessionJSON string, argv []string) (err error) {
	event, stdin := hookEvent(argv)
	defer func() { err = hookOutcome(event, r.ran, err) }()
	var session struct {
		plugin.Scope
		// StartIn is the folder in which the plugin starts serveDSH.
		StartIn string
	}
	err = json.Unmarshal([]byte(sessionJSON), &session)
	if err != nil || !filepath.IsAbs(session.Workspace) || session.Mode == "" {
		return errors.New("--dsh is for the DeepSeek Harness plugin; use the same version of glovebox and its plugin")
	}
	if session.Folder, err = os.Getwd(); err != nil {
		return err
	}
	// A relative path in the settings must not come to name a file that an earlier command wrote.
	if err := os.Chdir(session.StartIn); err != nil {
		return err
	}

	flags.NoHints = true
	s, err := flags.Load()
	if err != nil {
		return err
	}
	s.Listen = ""
	s.Env = slices.Concat(shellVariables, s.Env)
	if event != "" {
		// DSH gives a hook the policy of no session, whose root is wherever DSH was started.
		session.Workspace = session.Folder
		s.KeepHome = false // A command that it guards could have put another jq or python3 there.
		provideForHook(s, session.Workspace, argv[2])
	}
	if err := moveOffDescriptorZero(); err != nil {
		return err
	}
	r.forModel = event == ""
	from := r.caller(&plugin.Console{Stdin: stdin, NoTimeout: true})
	from.Scope = &session.Scope
	return r.passThrough(s, from, argv)
}

// moveOffDescriptorZero has us read the terminal through another descriptor. On Linux, DSH takes a read of descriptor 0
// to mean that the command waits for input, and stops waiting for its output; but we are always reading.
func moveOffDescriptorZero() error {
	if runtime.GOOS != "linux" || !term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	terminal, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err == nil {
		os.Stdin = terminal
	}
	return err
}
