//go:build unix

package hostpath

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestResolveAgreesWithTheKernel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func(names ...string) string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = names[random.IntN(len(names))]
		}
		return strings.Join(parts, "/")
	}
	seen := map[string]bool{}
	for range 30 {
		top, _ := filepath.EvalSymlinks(t.TempDir())
		_ = os.MkdirAll(top+"/a/b", 0o755)
		for range 8 {
			_ = os.Symlink(some("a", "b", "c", ".", "..")+"/", top+"/"+some("a", "b", "c"))
		}
		for range 50 {
			path := top + "/" + some("a", "b", "c", "d")
			existing := path
			for !Exists(existing) {
				existing = filepath.Dir(existing)
			}
			want, wantErr := filepath.EvalSymlinks(existing)
			got, err := Resolve(path)
			switch {
			case wantErr == nil:
				seen["found"] = true
				if want += path[len(existing):]; got != want {
					t.Fatalf("%s: got %q, %v; want %q", path, got, err, want)
				}
			case err == nil || errors.Is(wantErr, os.ErrNotExist) != errors.Is(err, ErrDangling):
				t.Fatalf("%s: got %q, %v; want %v", path, got, err, wantErr)
			default:
				seen[map[bool]string{true: "dangling", false: "loop"}[errors.Is(err, ErrDangling)]] = true
			}
		}
	}
	if len(seen) != 3 {
		t.Errorf("the paths were only %v", seen)
	}
}
