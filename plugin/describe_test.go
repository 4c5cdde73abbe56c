package plugin_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin"
)

func TestNoDescriptionLeansOnAnAbsentTool(t *testing.T) {
	t.Parallel()
	for _, name := range plugin.ToolNames() {
		d := newDesk(t, func(c *plugin.Config) { c.Tools = []string{name} })
		tool := d.Tools("", false)[0]
		for _, other := range plugin.ToolNames() {
			if other != name && regexp.MustCompile(`\b`+other+`\b`).MatchString(tool.Description+string(tool.Input)) {
				t.Errorf("%s, offered alone, names %s: %s %s", name, other, tool.Description, tool.Input)
			}
		}
		runs := name == "python" || name == "exec" || name == "repl"
		if runs && !strings.Contains(tool.Description, d.workspace) {
			t.Errorf("%s, offered alone, does not say what a program can reach: %s", name, tool.Description)
		}
	}
}
