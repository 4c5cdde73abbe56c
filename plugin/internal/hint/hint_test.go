package hint

import (
	"strings"
	"testing"
)

func TestMend(t *testing.T) {
	for _, want := range []string{
		"no rule allows it; add --allow-net +a.test:443",
		"add --fake-ip, or --allow-net +a.test:443",
		"the operator can show it with --read '+/a b'",
		"the operator can add it with --read or --write",
		"allowed by --allow-net a.test",
		"add --allow-package a",
	} {
		listed := Listed{"allow-net", "read"}
		if got := listed.Adjust(strings.ReplaceAll(want, "+", "")); got != want || listed.Adjust(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
