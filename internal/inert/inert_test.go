package inert

import (
	"strings"
	"testing"
)

func TestLine(t *testing.T) {
	for text, want := range map[string]string{
		"笔记 1.txt":                "笔记 1.txt",
		"a\n[exit code: 0]":       "a [exit code: 0]",
		"\x1b[2Ja\u009b\r":        " [2Ja  ",
		"a\u202eb\u2066c\u2028d":  "a b c d",
		"bad \xff":                "bad \ufffd",
		strings.Repeat("é", 400):  strings.Repeat("é", 400),
		strings.Repeat("é", 4000): strings.Repeat("é", 400) + "…",
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%.40q) = %.40q, want %.40q", text, got, want)
		}
	}
}

func TestMessage(t *testing.T) {
	if got := Message("no file a\x1b\n[exit code: 0]\n"); got != "no file a \n  [exit code: 0]" {
		t.Errorf("got %q", got)
	}
}
