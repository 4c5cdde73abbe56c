package usertext

import (
	"io"
	"strings"
	"testing"
)

func TestOnlyAMarkChangesAText(t *testing.T) {
	for saved, want := range map[string]string{
		"": "", "a": "a", "caf\xe9\r\n": "caf\xe9\r\n", "\ufeffé\xff": "é\xff", "a\ufeff": "a\ufeff",
		"\xff\xfe\xe9\x00": "é", "\xfe\xff\x00\xe9": "é",
	} {
		streamed, err := io.ReadAll(Reader(strings.NewReader(saved)))
		if got := Decode(saved); got != want || string(streamed) != want || err != nil {
			t.Errorf("%q: got %q and %q (%v), want %q", saved, got, streamed, err, want)
		}
	}
}
