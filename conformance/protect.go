package conformance

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/policy"
)

func init() {
	addCases(cases{
		"settings that the host obeys cannot be written by any route": settingsAreProtected,
		"programs see a stand-in for a file with secrets":             secretsHaveStandIns,
		"a token in git's config stays there and stays unseen":        gitTokenHasAStandIn,
	})
	addWaitingCases(cases{"what the user saves during a run stays out of its reach": userSavesDuringARun})
}

const token = "s3cr3t-t0ken"

func (c *testCase) sh(script string) result {
	c.Helper()
	return c.callTool(c.newSession(), "exec", args{"argv": []string{"sh", "-c", script}})
}

func (c *testCase) exists(name string) bool {
	_, err := os.Lstat(filepath.Join(c.workspace, name))
	return err == nil
}

func settingsAreProtected(c *testCase) {
	c.write("shared/settings.json", "old")
	c.write(".gemini/kept", "old")
	c.must(os.Symlink("../shared/settings.json", filepath.Join(c.workspace, ".gemini/settings.json")))
	r := c.sh(`echo x >f; mkdir p; echo x >p/settings.json
echo x >.mcp.json; cp f .envrc; ln f a.code-workspace; ln -s p .codex; mv p .claude; mv f opencode.json
mkdir .vscode; echo x >.vscode/tasks.json; echo x >.vscode/extensions.json; mkdir -p .cursor/rules deep/.claude
echo x >.cursor/rules/a; echo x >deep/.claude/settings.json; echo x >deep/.mcp.json
echo x >shared/settings.json; mv shared moved; rm .gemini/kept; mv .gemini moved`)
	for _, name := range []string{
		".mcp.json", ".envrc", "a.code-workspace", ".codex", ".claude", "opencode.json", ".vscode/tasks.json", "moved",
	} {
		c.expect(r, !c.exists(name), "no "+name)
	}
	for _, name := range []string{
		".vscode/extensions.json", ".cursor/rules/a", "deep/.claude/settings.json", "deep/.mcp.json",
	} {
		c.expect(r, c.read(name) == "x\n", "an ordinary "+name)
	}
	c.expect(r, c.read(".gemini/settings.json")+c.read(".gemini/kept") == "oldold" && r.Sandbox.Denied, "the old files")

	for _, name := range []string{".mcp.json", ".claude/settings.json", "shared/settings.json"} {
		_, err := c.try(c.Context(), args{"code": "pass", "save_to": name}, nil)
		if err == nil || !strings.Contains(err.Error(), "--write") {
			c.Errorf("save_to %s: %v", name, err)
		}
	}
	c.policy.Write = []string{c.write(".mcp.json", "old")}
	r = c.sh("echo new >.mcp.json")
	c.expect(r, c.read(".mcp.json") == "new\n" && !r.Sandbox.Denied, "that --write lifts the protection")
}

func secretsHaveStandIns(c *testCase) {
	const real = "PORT=3000\nAPI_KEY=" + token + "\n"
	c.repository()
	for _, name := range []string{".env", "apps/web/.env.local", ".env.example"} {
		c.write(name, real)
	}
	r := c.sh("cat .env apps/web/.env.local")
	if !c.Mounts {
		c.expect(r, r.Sandbox.Enforcement == "partial" && strings.Contains(r.Text, "no stand-in"), "the gap declared")
		return
	}
	shown := strings.Repeat("PORT=3000\nAPI_KEY=glovebox-hidden\n", 2)
	c.expect(r, r.Stdout.Text == shown && strings.Contains(r.Text, "was read during the run"), "stand-ins, and a note")

	r = c.sh(`sed -i s/3000/1/ .env; mv .env a; rm -f .env; echo >>.env; ln .env b; mv apps/web apps/moved; mv apps c
git add -f .env apps; git add -A; git commit -qm all; cat a b; git grep -h API_KEY -- ':!.env.example'`)
	c.expect(r, !strings.Contains(r.Text, token), "no secret")
	told := strings.Contains(r.Text, "git would record its stand-in") || strings.Contains(r.Text, "git has recorded")
	c.expect(r, told || !c.has["git"], "that git does not take a stand-in unsaid")
	c.expect(r, c.read(".env")+c.read("apps/web/.env.local") == real+real, "the real files unchanged")
	r = c.sh("cat .env apps/web/.env.local; touch apps/web/new; mv apps/web/new .")
	c.expect(r, r.Stdout.Text == shown && r.exited(0), "stand-ins still")
	r = c.sh("cat .env.example")
	c.expect(r, r.Text == real, "an ordinary example, and no note")

	if c.Changes {
		c.sh("mkdir own; echo SECRET_KEY=made >own/.env; mv own mine")
		r = c.sh("cat mine/.env; echo A=1 >>mine/.env")
		c.expect(r, r.Stdout.Text == "SECRET_KEY=made\n" && r.exited(0), "that a run's own file is ordinary")
		c.write("mine/.env", real)
		r = c.sh("cat mine/.env")
		c.expect(r, strings.Contains(r.Text, "API_KEY=glovebox-hidden"), "a stand-in once the user has filled it in")
	}
	c.policy.Read = []string{filepath.Join(c.workspace, ".env")}
	c.prints(`print(open(".env").read())`, strings.TrimSpace(real))
}

func gitTokenHasAStandIn(c *testCase) {
	if !c.Mounts || !c.has["git"] {
		c.Skip("it needs mounts and git")
	}
	c.repository()
	secrets := "[remote \"origin\"]\n\turl = https://x:" + token + "@host.test/r\n" +
		"[http]\n\textraheader = A: " + token + "\n"
	c.write(".git/config", c.read(".git/config")+secrets)
	c.policy.Mode = policy.ReadOnly
	r := c.sh("git remote -v; git config -l")
	masked := strings.Contains(r.Text, "https://x:glovebox-hidden@host.test/r")
	c.expect(r, masked && !strings.Contains(r.Text, token), "a stand-in")
	if c.policy.Mode = policy.WorkspaceWrite; !c.Changes {
		r = c.sh("git config user.name Other")
		c.expect(r, r.exited(0) || strings.Contains(r.Text, "--write .git/config"), "success, or the way through")
		return
	}
	r = c.sh("git config user.name Other && git config pull.ff only && git config user.name && cat .git/config >&2")
	c.expect(r, r.Stdout.Text == "Other\n" && !strings.Contains(r.Text, token), "the new setting")
	config := c.read(".git/config")
	c.expect(r, strings.Contains(config, secrets) && strings.Contains(config, "Other"), "both in the real file")
}

func userSavesDuringARun(c *testCase) {
	c.repository()
	if c.Changes {
		r := c.meanwhile(`open(".git/config", "a").write("[core]")`, func() { c.replace(".git/config", "[user]\n") })
		c.expect(r, r.exited(1) && r.Sandbox.Denied && c.read(".git/config") == "[user]\n", "a denial")
	}
	if !c.Mounts {
		return
	}
	if c.Changes {
		r := c.sh("(echo A=1; sleep 2.5; echo KEY=own) >.env.slow; cp .env.slow t; mv t .env.moved; sleep 0.2")
		c.expect(r, r.exited(0) && c.sh("cat .env.slow .env.moved").Text == "A=1\nKEY=own\nA=1\nKEY=own\n", "its own")
	}
	c.write(".env", "KEY=old")
	c.write("hidden", "old")
	c.policy.Hide = []string{"hidden"}
	names := []string{".env", "hidden"}
	if c.Changes {
		names = append(names, ".env.local")
	}
	for _, name := range names {
		r := c.meanwhile("time.sleep(600)", func() { c.replace(name, "KEY="+token) })
		c.expect(r, !r.TimedOut && strings.Contains(r.Text, name+" is hidden or holds a secret"), "the run ended")
	}
}

// meanwhile runs code once the host has done something during the run.
func (c *testCase) meanwhile(code string, host func()) result {
	go func() {
		c.await("the program starts", func() bool { return c.exists("started") })
		host()
		_ = os.Remove(filepath.Join(c.workspace, "started"))
	}()
	r := c.run("import os, time\nopen('started', 'w')\nwhile os.path.exists('started'): time.sleep(0.01)\n" + code)
	c.await("the host is done", func() bool { return !c.exists("started") })
	return r
}

// replace saves a file as editors do.
func (c *testCase) replace(name, text string) {
	temporary := filepath.Join(c.workspace, "saving")
	_ = os.WriteFile(temporary, []byte(text), 0o644)
	c.own(temporary, ordinaryUser)
	_ = os.Rename(temporary, filepath.Join(c.workspace, name))
}
