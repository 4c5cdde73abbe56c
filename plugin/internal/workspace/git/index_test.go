package git

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func everything([]byte) bool { return true }

// realIndex has git write the index of some files, each of which holds its own name.
func realIndex(t testing.TB, format, version string, names []string) []byte {
	dir := t.TempDir()
	for _, name := range names {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755)
		_ = os.WriteFile(filepath.Join(dir, name), []byte(name), 0o644)
	}
	for _, args := range []string{
		"init -q --object-format " + format, "add .", "update-index --skip-worktree a/b",
		"update-index --index-version " + version,
	} {
		cmd := exec.Command(testenv.Tool(t, "git"), append([]string{"-C", dir}, strings.Fields(args)...)...)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	data, _ := os.ReadFile(filepath.Join(dir, ".git", "index"))
	return data
}

func TestParseIndexAgreesWithGit(t *testing.T) {
	names := []string{".env", "a/b", "a/bc", "a/" + strings.Repeat("x", 140), "b"}
	for _, format := range []string{"sha1", "sha256"} {
		for _, version := range []string{"3", "4"} {
			entries := ParseIndex(realIndex(t, format, version, names), everything)
			for _, name := range names {
				if len(entries) != len(names) || !entries[name].Holds(name) || entries[name].Holds("other") {
					t.Errorf("%s, version %s: %s is wrong in %v", format, version, name, entries)
				}
			}
		}
	}
}

func TestStagedDigestIgnoresOnlyWhatIsCached(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		for _, version := range []string{"3", "4"} {
			// Each index is of new files, with other inodes and times.
			digest := func(names ...string) string { return StagedDigest(realIndex(t, format, version, names)) }
			if got := digest("a/b", "c"); got == "" || got != digest("a/b", "c") || got == digest("a/b", "d") {
				t.Errorf("%s, version %s: the digest %q does not follow what is staged", format, version, got)
			}
		}
	}
}

func FuzzParseIndex(f *testing.F) {
	f.Add(realIndex(f, "sha1", "4", []string{"a/b", "a/c"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if entries := ParseIndex(data, everything); len(entries) > len(data)/60 {
			t.Errorf("%d entries in %d bytes", len(entries), len(data))
		}
	})
}
