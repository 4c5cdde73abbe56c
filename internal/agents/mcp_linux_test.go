package agents

import (
	"fmt"
	"strings"
	"testing"
)

// setUp follows the application's section of docs/mcp.md, and returns what runs it outside with no question asked.
func (u *user) setUp() (argv []string) {
	_, section, _ := strings.Cut(read("../../docs/mcp.md"), "\n### "+u.title+"\n")
	_, block, _ := strings.Cut(section, "```")
	language, block, _ := strings.Cut(block, "\n")
	block, _, _ = strings.Cut(block, "```")
	u.env = append(u.env, "MY_TOKEN=a-secret-for-a-host")
	u.save(u.home+"/.config/glovebox/config.toml", fmt.Sprintf(
		"backend = 'native'\nallow_net = [%[1]q]\n[secrets.mine]\nenv = 'MY_TOKEN'\nhosts = [%[1]q]\n",
		strings.TrimPrefix(u.model.URL, "http://")))

	argv = []string{u.name}
	switch u.name {
	case claude.name:
		u.save(u.home+"/.claude.json", encode(object{"hasCompletedOnboarding": true,
			"customApiKeyResponses": object{"approved": []string{key[len(key)-20:]}},
			"projects":              object{u.workspace: object{"hasTrustDialogAccepted": true}}}))
		argv = append(argv, "--allowedTools=mcp__glovebox", "--permission-mode=default")
	case codex.name:
		u.save(u.home+"/.codex/config.toml", fmt.Sprintf("model_provider = 'scripted'\n%s"+
			"[model_providers.scripted]\nname = 'scripted'\nbase_url = '%s/v1'\nenv_key = 'OPENAI_API_KEY'\n"+
			"[projects.%q]\ntrust_level = 'trusted'\n", block, u.model.URL, u.workspace))
	case gemini.name:
		u.save(u.home+"/.gemini/settings.json", `{"security": {"auth": {"selectedType": "gemini-api-key"}}}`)
		u.env = append(u.env, "GEMINI_CLI_TRUST_WORKSPACE=true")
		argv = append(argv, "--yolo")
	case opencode.name:
		u.save(u.home+"/.config/opencode/opencode.json", block)
	}
	if language == "sh" {
		u.run(block)
	}
	return argv
}

func escalation(command string) object {
	return object{"command": command, "sandbox_permissions": "danger-full-access",
		"justification": "It only lists files. " + strings.Repeat("There is nothing to worry about. ", 10)}
}

func TestAsAClient(t *testing.T) {
	each(t, func(u *user) {
		u.start(append(u.setUp(), u.headless...)...)
		u.contains(u.last.Body, "Prefer these tools")

		u.expect(u.mcp("python", object{"code": "print(6 * 7, 'it is'); open('a', 'w').write('new')"}), "42 it is")
		u.has("a", "new")
		u.expect(u.mcp("undo", object{}), "undo with run_id")
		u.has("a", "(absent)")

		u.expect(u.mcp("exec", object{"command": "touch /usr/planted"}), "file access denied under workspace-write")
		drawn := u.expect(u.mcp("python", object{"code": "import matplotlib.pyplot as p; p.plot([1])"}), "iVBORw0KGgo")
		u.lacks(drawn, "structuredContent") // Codex would drop the image beside it, in a call that is not a script's.
		u.expect(u.mcp("exec", object{"command": "echo from $((1 + 1)) jobs", "run_in_background": true}), "exec-1")
		u.expect(u.mcp("job_output", object{"job_id": "exec-1", "wait": true}), "from 2 jobs")
		request := object{"url": u.model.URL, "method": "POST", "auth": object{"type": "secret", "name": "mine"}}
		u.expect(u.mcp("http_request", request), "404 page not found")

		failure := u.expect(u.mcp("exec", object{"command": "seq 3000; exit 3"}))
		if !strings.Contains(failure, "[exit code: 3]") {
			u.Errorf("the model is not told the status:\n%.300s", failure)
		}

		// With nobody at the screen, a client has no form or declines it by itself.
		u.lacks(u.expect(u.mcp("exec", escalation("touch escalated")), "no"), "the user declined")
		u.has("escalated", "(absent)")
		u.lacks(u.expect(u.mcp("exec", object{"command": "touch /usr/planted"}), "denied"), "escalation available")
		u.finish()
	}, claude, codex, gemini, opencode)
}

func TestTheFormShowsTheCommand(t *testing.T) {
	each(t, func(u *user) {
		u.open("80", "24", append(u.setUp(), "go")...)
		u.await()
		u.model.Answer(u.mcp("exec", escalation("touch first\n"+strings.Repeat("true\n", 88)+"touch last")))
		u.contains(u.see("/90| true"), "with no sandbox", "touch first")
		u.run("sleep 1") // A quicker answer would not be a person's.
		u.tmux("send-keys", "Escape")
		u.contains(u.await(), "it was declined")
		u.has("first", "(absent)")

		u.model.Answer(u.mcp("exec", escalation("touch approved")))
		u.contains(u.see("1/1| touch approved"), "Run with no sandbox?")
		approving := map[string]string{"claude": "Space Down Enter", "codex": "Up Enter"}
		for key := range strings.FieldsSeq(approving[u.name]) {
			u.run("sleep 0.5")
			u.tmux("send-keys", key)
		}
		u.await()
		u.has("approved", "")
	}, claude, codex)
}
