package dsh_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// withHooks adds DSH's real bridge for Claude Code's hooks, with a PreToolUse command for each of the tools.
func (h *harness) withHooks(commands map[string]string) {
	var groups []object
	for tool, command := range commands {
		groups = append(groups, object{"matcher": tool, "hooks": []object{{"type": "command", "command": command}}})
	}
	broken := []object{{"hooks": []object{{"type": "command", "command": "no-such-command"}}}}
	settings, _ := json.Marshal(object{"hooks": object{"PreToolUse": groups, "Stop": broken}})
	h.write(h.home+"/hooks.json", string(settings))
	for _, name := range []string{"@deepseek-ai/dsh-hooks-claude-code", "@deepseek-ai/dsh-hook-protocol"} {
		installed := os.DirFS(testenv.Need(h.t, "NODE_BIN") + "/../hooks/node_modules/" + name)
		must(h.t, os.CopyFS(h.home+"/profiles/headless/node_modules/"+name, installed))
	}
	h.rows = append(h.rows, object{"insert": []object{{"id": "hooks", "name": "@deepseek-ai/dsh-hooks-claude-code",
		"config": object{"configPath": h.home + "/hooks.json"}}}})
}

func TestGuardHooksStillGuard(t *testing.T) {
	t.Parallel()
	h := installed(t, withShell(on(t, "native")))
	const guard = `if grep -q forbidden; then echo "the guard says no" >&2; exit 2; fi`
	h.write(h.workspace+"/.claude/guard.sh", guard)
	h.write(h.home+"/.claude/hooks/guard.sh", `. "$(dirname "$0")/rules.sh"`)
	h.write(h.home+"/.claude/hooks/rules.sh", guard)
	h.write(h.home+"/private", "the private key")
	h.write(h.workspace+"/notes", "plain text")
	h.withHooks(map[string]string{
		"bash":  `sh "$CLAUDE_PROJECT_DIR"/.claude/guard.sh`,
		"write": "sh ~/.claude/hooks/guard.sh",
		"glob":  "no-such-command",
		"grep":  `d=` + h.home + `; cat $d/private >&2; exit 2`,
		"read":  "echo only a warning >&2; exit 1",
	})
	h.start()

	h.expect("bash", bash("touch forbidden"), "the guard says no")
	h.expect("write", object{"file_path": "forbidden", "content": "x"}, "the guard says no")
	h.has("forbidden", "(absent)")
	h.call("bash", bash("touch a"))
	h.call("write", object{"file_path": "b", "content": "x"})
	h.has("a", "")
	h.has("b", "x")

	h.expect("glob", object{"pattern": "*"}, "PreToolUse hook could not run in the sandbox")
	h.lacks(h.expect("grep", object{"pattern": "plain"}, "private"), "the private key")
	h.expect("read", object{"file_path": "notes"}, "plain text")
	h.finish()
}
