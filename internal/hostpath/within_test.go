package hostpath

import (
	"math/rand/v2"
	"path/filepath"
	"testing"
)

func TestWithinAgreesWithRel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "ab", "b", ".", "..", "", "..a"}
	somewhere := func() string {
		path := "/"
		for range random.IntN(4) {
			path += names[random.IntN(len(names))] + "/"
		}
		return filepath.FromSlash(path + names[random.IntN(len(names))])
	}
	for range 5000 {
		dir, path := somewhere(), somewhere()
		if way, err := filepath.Rel(dir, path); Within(dir, path) != (err == nil && filepath.IsLocal(way)) {
			t.Fatalf("Within(%q, %q) is %v, but the way is %q", dir, path, Within(dir, path), way)
		}
		if found := Deepest([]string{filepath.Clean(dir)}, path); (found != "") != Within(dir, path) {
			t.Fatalf("Deepest(%q, %q) is %q", dir, path, found)
		}
	}
	if Within("", string(filepath.Separator)+"a") {
		t.Error("a folder with no name holds everything")
	}
}
