package agents

import (
	"encoding/json"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/scripted"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

type object = scripted.Object

// An app is what differs between the applications.
type app struct {
	name, title string
	// key and baseURL are the variables that its users set, and basePath ends the URL.
	key, baseURL, basePath string
	// service is the host that it uses with no base URL.
	service string
	// headless are the arguments that run one task.
	headless []string
	// shell and write call its own tools, and mcp one of glovebox's.
	shell func(command string) scripted.Answer
	write func(path, text string) scripted.Answer
	mcp   func(tool string, arguments object) scripted.Answer
	// obeys is a file of the workspace whose commands it would run at its next start.
	obeys string
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func call(tool string, input any) scripted.Answer { return scripted.Answer{Tool: tool, Input: input} }

func prefixed(prefix string) func(string, object) scripted.Answer {
	return func(tool string, arguments object) scripted.Answer { return call(prefix+tool, arguments) }
}

func shellTool(tool string) func(string) scripted.Answer {
	return func(command string) scripted.Answer {
		return call(tool, object{"command": command, "description": "Try it"})
	}
}

func writeTool(tool, pathArgument string) func(path, text string) scripted.Answer {
	return func(path, text string) scripted.Answer {
		return call(tool, object{pathArgument: path, "content": text})
	}
}

var (
	claude = app{
		name: "claude", title: "Claude Code", key: "ANTHROPIC_API_KEY", baseURL: "ANTHROPIC_BASE_URL",
		headless: []string{"-p", "go"}, obeys: ".claude/settings.json",
		service: "api.anthropic.com",
		shell:   shellTool("Bash"), write: writeTool("Write", "file_path"), mcp: prefixed("mcp__glovebox__"),
	}
	// Codex gives its model one tool, which runs a script that calls the others.
	codex = app{
		name: "codex", title: "Codex", key: "OPENAI_API_KEY", baseURL: "OPENAI_BASE_URL", basePath: "/v1",
		headless: []string{"exec", "go"}, obeys: ".codex/config.toml",
		service: "api.openai.com",
		shell: func(command string) scripted.Answer {
			arguments := object{"cmd": command, "login": false, "yield_time_ms": 30000}
			return call("exec", "text((await tools.exec_command("+encode(arguments)+")).output)")
		},
		write: func(path, text string) scripted.Answer {
			patch := "*** Begin Patch\n*** Add File: " + path + "\n+" + text + "*** End Patch"
			return call("exec", "text(await tools.apply_patch("+encode(patch)+"))")
		},
		mcp: func(tool string, arguments object) scripted.Answer {
			return call("exec", "text(await tools.mcp__glovebox__"+tool+"("+encode(arguments)+"))")
		},
	}
	gemini = app{
		name: "gemini", title: "Gemini CLI", key: "GEMINI_API_KEY", baseURL: "GOOGLE_GEMINI_BASE_URL",
		headless: []string{"-p", "go"}, obeys: ".gemini/settings.json",
		service: "generativelanguage.googleapis.com",
		shell:   shellTool("run_shell_command"), write: writeTool("write_file", "file_path"),
		mcp: prefixed("mcp_glovebox_"),
	}
	opencode = app{
		name: "opencode", title: "opencode", key: "ANTHROPIC_API_KEY", baseURL: "ANTHROPIC_BASE_URL", basePath: "/v1",
		headless: []string{"run", "go"}, obeys: "opencode.json",
		service: "api.anthropic.com",
		shell:   shellTool("bash"), write: writeTool("write", "filePath"), mcp: prefixed("glovebox_"),
	}
	dsh = app{
		name: "dsh", key: "DEEPSEEK_API_KEY", baseURL: "DEEPSEEK_BASE_URL",
		headless: []string{"--profile", "headless", "go"}, obeys: ".mcp.json",
		service: "api.deepseek.com",
		shell:   shellTool("bash"), write: writeTool("write", "file_path"),
	}
)

// each runs a test with one application after another, since they are heavy.
func each(t *testing.T, test func(*user), apps ...app) {
	for _, app := range apps {
		t.Run(app.name, func(t *testing.T) {
			if app.name != codex.name {
				testenv.Extended(t)
			}
			test(newUser(t, app))
		})
	}
}
