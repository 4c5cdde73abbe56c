package main

// DeepSeek Harness runs the user's hooks through its shell, and so through execForDSH. It takes any status but 2 to
// mean "go on", so a guard that the sandbox breaks would be off, and nobody would be told.

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin"
)

const hookBlocks = exitStatus(2)

// hookEvent returns the event for which DSH runs argv, or "" if it is no hook, and all of the command's input. Only a
// hook is given a JSON object that names one: the input of a model's command is empty or a terminal.
func hookEvent(argv []string) (event string, stdin io.Reader) {
	if len(argv) != 3 || argv[1] != "-c" || term.IsTerminal(int(os.Stdin.Fd())) {
		return "", nil
	}
	var read bytes.Buffer
	var payload struct {
		Event string `json:"hook_event_name"`
	}
	_ = json.NewDecoder(io.TeeReader(os.Stdin, &read)).Decode(&payload)
	return payload.Event, io.MultiReader(&read, os.Stdin)
}

// provideForHook shows a hook the scripts in the home folder that its command names, which the user wrote. A script in
// a folder named hooks comes with the rest of that folder, which it may import.
func provideForHook(s *config.Settings, workspace, command string) {
	s.Env = append(s.Env, "CLAUDE_PROJECT_DIR")
	home, _ := os.UserHomeDir()
	plain := strings.NewReplacer(`"`, "", "'", "", "${HOME}", home, "$HOME", home, " ~/", " "+home+"/")
	for _, path := range strings.FieldsFunc(plain.Replace(" "+command), func(r rune) bool {
		return strings.ContainsRune(" \t\n;&|<()", r)
	}) {
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || !hostpath.Within(home, path) || hostpath.Within(workspace, path) {
			continue
		}
		if !strings.Contains(command, path) {
			s.Env = append(s.Env, "HOME="+home) // The command finds the script through it.
		}
		if filepath.Base(filepath.Dir(path)) == "hooks" {
			path = filepath.Dir(path)
		}
		s.Read = append(s.Read, path)
	}
}

// hookOutcome turns the end of a guard that could not do its work into a block. run is nil if it never started.
func hookOutcome(event string, run *plugin.Run, err error) error {
	// For the other events, status 2 would not stop an action. After Stop it would make the agent go on for ever.
	isGuard := slices.Contains([]string{"PreToolUse", "PermissionRequest", "UserPromptSubmit"}, event)
	status, exited := errors.AsType[exitStatus](err)
	const cannotExecute = 126 // The statuses from here on are the shell's, for a missing command or a signal.
	byItself := exited && run != nil && (status == 0 || status == hookBlocks ||
		status < cannotExecute && len(run.Denials) == 0 && run.Limit == "")
	if !isGuard || byItself {
		return err
	}
	note("the user's " + event + " hook could not run in the sandbox (" + err.Error() + "), so the action is " +
		"blocked; the user can give the hook what it needs with read, env or allow_net in glovebox's config")
	return hookBlocks
}
