package delivery

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAGuestThatWasRemovedIsDeliveredAgain(t *testing.T) {
	state := t.TempDir()
	for range 2 {
		guest, err := Deliver(state)
		if err != nil {
			t.Fatal(err)
		}
		path := filepath.Join(guest.Folder, Name)
		if info, err := os.Stat(path); err != nil || info.Mode() != 0o755 || os.Remove(path) != nil {
			t.Fatalf("%v, %v", info, err)
		}
	}
}

func TestWhatCannotBeAGuestIsNamed(t *testing.T) {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	const machineAt, riscv = 18, 243
	self[machineAt] = riscv
	files := map[string][]byte{"another architecture": self, "not a program for Linux": []byte("MZ")}
	for want, content := range files {
		path := filepath.Join(t.TempDir(), Name)
		if err := os.WriteFile(path, content, 0o755); err != nil {
			t.Fatal(err)
		}
		if _, err := inspect(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
