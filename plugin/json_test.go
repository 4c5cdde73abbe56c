package plugin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin"
)

// A handler that forgot to look at its faults would pass over a mistyped argument.
func TestEveryToolRefusesAnUnknownArgument(t *testing.T) {
	t.Parallel()
	d := newDesk(t, nil)
	for _, tool := range plugin.ToolNames() {
		r, err := d.try(plugin.Call{Tool: tool}, object{"mistyped": 1})
		if said := fmt.Sprint(r.Text, err); !strings.Contains(said, `no argument "mistyped"`) {
			t.Errorf("%s said %s", tool, said)
		}
	}
}

func TestArgumentsSentAsStringsAreTakenAsMeant(t *testing.T) {
	t.Parallel()
	given := object{"argv": `["echo", "a b"]`, "timeout_ms": "5000", "run_in_background": "false"}
	if r := newDesk(t, nil).do("exec", given); r.Text != "a b\n" || r.TimeoutMs != 5000 {
		t.Errorf("got %+v", r)
	}
}
