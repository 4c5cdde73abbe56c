package plugin_test

import (
	"context"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin"
)

func TestATenantsHomeIsWithinItsDisk(t *testing.T) {
	t.Parallel()
	d := newDesk(t, func(c *plugin.Config) {
		c.Policy.Disk, c.Tenant, c.Home = 1<<20, "team", func(context.Context) string { return "home" }
	})
	for _, step := range []struct{ command, limit string }{
		{"head -c 400000 /dev/zero > ~/a", ""},
		{"test -e ~/a && head -c 400000 /dev/zero > kept", ""},
		{"head -c 400000 /dev/zero > ~/b", "disk"},
		{"test ! -e ~/a && test -e kept && head -c 400000 /dev/zero > more", ""},
	} {
		r := d.do("exec", object{"command": step.command})
		if r.Limit != step.limit || step.limit == "" && *r.ExitCode != 0 {
			t.Fatalf("%s: %s", step.command, r.Text)
		}
	}
}
