package client

import (
	"os"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

func TestATimeResemblesOneThatTheHostKeepsLessFinely(t *testing.T) {
	dir, kept := t.TempDir(), time.Unix(1_700_000_000, 123_456_700)
	if err := os.Chtimes(dir, kept, kept); err != nil {
		t.Fatal(err)
	}
	before, err := os.Lstat(dir)
	if err != nil {
		t.Fatal(err)
	}
	wanted := map[time.Duration]bool{0: true, 89: true, time.Millisecond: false, -time.Millisecond: false}
	for later, want := range wanted {
		seen := protocol.File{ModTime: before.ModTime().Add(later).UnixNano()}
		if got := resembles(seen, dir, before); got != want {
			t.Errorf("a time that is %v later: got %v, want %v", later, got, want)
		}
	}
}
