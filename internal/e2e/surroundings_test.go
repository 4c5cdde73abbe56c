package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestProgramsHaveTheHostsZone(t *testing.T) {
	// This zone is an hour ahead. No image has a file for it, as a slim one has none for any zone.
	header := "TZif" + string(make([]byte, 35)) + "\x01\x00\x00\x00\x04"
	const ahead = "\x00\x00\x0e\x10\x00\x00ONE\x00"
	onEachBackend(t, func(u *user) {
		zone := u.TempDir() + "/zone"
		u.must(os.WriteFile(zone, []byte(header+ahead), 0o600))
		cmd := u.command("python", "-c", `import os, time; print(time.strftime("%z"), os.popen("date +%z").read())`)
		cmd.Env = append(cmd.Environ(), "TZ="+zone)
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != "+0100 +0100\n\n" {
			u.Errorf("got %q, %v", out, err)
		}
	})
}

func TestAFontIsFoundOnceItIsInstalled(t *testing.T) {
	on(t, func(u *user) {
		u.needs("matplotlib")
		// In a home that lasts, matplotlib keeps its list of fonts as it does outside.
		c := u.serve("--keep-home=false", "--env", "XDG_DATA_HOME="+u.path("share"))
		const listAndInstall = `import os, shutil, matplotlib.font_manager as fonts
print(any(font.fname.endswith("/new.ttf") for font in fonts.fontManager.ttflist))
os.makedirs("share/fonts", exist_ok=True)
shutil.copy(fonts.findfont("DejaVu Serif"), "share/fonts/next")
os.rename("share/fonts/next", "share/fonts/new.ttf")`
		c.python(listAndInstall).succeeds("False\n")
		c.python(listAndInstall).succeeds("True\n")
	}, "native")
}

const barNamespaces = "echo 0 > /proc/sys/user/max_user_namespaces"

// after returns the user on a system that a shell command has changed. The change lasts only in a namespace of its own.
func (u *user) after(change string) *user {
	changed := *u
	changed.binary = u.write(filepath.Join(u.home, "changed"),
		fmt.Sprintf("#!/bin/sh\nexec unshare -Urm sh -ec '%s; exec \"$@\"' - %s \"$@\"\n", change, u.binary))
	return &changed
}

func TestWithoutNamespacesARefusedSocketIsExplained(t *testing.T) {
	const note, listen = "not even localhost", `import socket; socket.create_server(("127.0.0.1", 0))`
	u := newUser(t, "native")
	u.cli(listen).succeeds()
	barred := u.after(barNamespaces)
	barred.cli(listen).fails(note)
	barred.cli("1 / 0").fails().lacks(note)
	out, _ := barred.command("exec", "--", "python3", "-c", listen).CombinedOutput()
	if !strings.Contains(string(out), note) {
		t.Errorf("a command got %s", out)
	}
}

func TestATemporaryFolderThatRunsNothingIsNoVerdict(t *testing.T) {
	u := newUser(t, "native")
	calls := u.write("calls.jsonl", `{"tool": "grade", "arguments": {"argv": ["./a"], "files": {"a": "#!/bin/sh"}}}`)
	for option, want := range map[string]string{"exec": `"verdict":"passed"`, "noexec": `"code":"unavailable"`} {
		mount := fmt.Sprintf("export TMPDIR=%s; mount -t tmpfs -o %s none $TMPDIR; ", t.TempDir(), option)
		out, _ := u.after(mount+barNamespaces).command("batch", calls).CombinedOutput()
		if !strings.Contains(string(out), want) || strings.Contains(string(out), "noexec") != (option == "noexec") {
			t.Errorf("with %s: %s", option, out)
		}
	}
}

func TestInsideASandboxNoNarrowerOneIsPromised(t *testing.T) {
	u := newUser(t, "native")
	inner := func(mode string) string {
		out, _ := u.command("exec", "--read", u.binary, "--",
			u.binary, "exec", "--backend", "native", "--mode", mode, "--", "touch", mode).CombinedOutput()
		return string(out)
	}
	for mode, runs := range map[string]bool{"read-only": false, "danger-full-access": true} {
		out := inner(mode)
		_, err := os.Stat(u.path(mode))
		if (err == nil) != runs || strings.Contains(out, "inside another glovebox") == runs {
			t.Errorf("under %s: %v, %s", mode, err, out)
		}
	}
}

func TestAWorkspaceKeepsTheNameThatALinkGivesIt(t *testing.T) {
	onEachBackend(t, func(u *user) {
		link := filepath.Join(u.TempDir(), "link")
		u.must(os.Symlink(u.path(""), link))
		cmd := u.command("exec", "--", "sh", "-c", `echo new > "$0/file"; echo > "$0/.mcp.json"`, link)
		cmd.Dir, cmd.Env = link, append(cmd.Environ(), "PWD="+link)
		out, _ := cmd.CombinedOutput()
		if u.read("file") != "new\n" || !strings.Contains(string(out), ".mcp.json: it is protected") {
			u.Errorf("got %s", out)
		}
	})
}
