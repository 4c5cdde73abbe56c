package e2e

import (
	"os"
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
