package unpacked

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var layerTime = time.Unix(1_700_000_000, 0)

// layerOf makes a tar from "dir/", "file=text", "link -> target", "link => hard
// target" and "device!". Its modes are as unhelpful as they can be.
func layerOf(t testing.TB, entries ...string) []byte {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, entry := range entries {
		h, text := &tar.Header{Name: entry, ModTime: layerTime, Uid: 77, Mode: 0o6600}, ""
		if name, target, ok := strings.Cut(entry, " -> "); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, " => "); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeLink, name, target
		} else if name, ok := strings.CutSuffix(entry, "!"); ok {
			h.Typeflag, h.Name, h.Devmajor, h.Devminor = tar.TypeChar, name, 1, 3
		} else if strings.HasSuffix(entry, "/") {
			h.Typeflag, h.Mode = tar.TypeDir, 0
		} else {
			h.Name, text, _ = strings.Cut(entry, "=")
			if h.Size = int64(len(text)); strings.HasPrefix(text, "#!") {
				h.Mode |= 0o100
			}
		}
		noError(t, w.WriteHeader(h))
		_, err := w.Write([]byte(text))
		noError(t, err)
	}
	noError(t, w.Close())
	return buf.Bytes()
}

// listing describes dir in layerOf's notation.
func listing(t testing.TB, dir string) string {
	var list []string
	noError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name := path[len(dir)+1:]
		if target, err := os.Readlink(path); err == nil {
			list = append(list, name+" -> "+target)
		} else if entry.IsDir() {
			list = append(list, name+"/")
		} else {
			text, _ := os.ReadFile(path)
			list = append(list, name+"="+string(text))
		}
		return nil
	}))
	return strings.Join(list, ", ")
}

func applyAll(t *testing.T, dir string, limit budget, layers ...[]byte) (*tree, error) {
	tr, err := newTree(dir, limit)
	noError(t, err)
	t.Cleanup(func() { tr.root.Close() })
	for _, layer := range layers {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(layer))
		if err := tr.apply(t.Context(), bytes.NewReader(layer), digest); err != nil {
			return tr, err
		}
	}
	return tr, nil
}

// beside returns a root to unpack to, and a check that its neighbour is untouched.
func beside(t *testing.T) (root, outside string, check func()) {
	dir := t.TempDir()
	outside = filepath.Join(dir, "out")
	noError(t, os.Mkdir(outside, 0o700))
	noError(t, os.WriteFile(filepath.Join(outside, "keep"), []byte("mine"), 0o600))
	return filepath.Join(dir, "root"), outside, func() {
		t.Helper()
		info, err := os.Stat(filepath.Join(outside, "keep"))
		noError(t, err)
		entries, _ := os.ReadDir(dir)
		got := listing(t, outside)
		if got != "keep=mine" || len(entries) != 2 || info.Mode() != 0o600 || linkCount(info) != 1 {
			t.Fatalf("outside the root: %s, mode %v, %d links, %d entries",
				got, info.Mode(), linkCount(info), len(entries))
		}
	}
}

func TestUnpackLayers(t *testing.T) {
	for _, c := range []struct{ name, layers, want, fails string }{
		{"absolute name", "/a/b=1", "a/, a/b=1", ""},
		{"dot dot", "../out/keep=x", "", `".."`},
		{"through a relative link", "l -> ../out, l/keep=x", "l -> ../out, out/, out/keep=x", ""},
		{"through an absolute link", "run/, l -> /run | l/pid=1", "l -> /run, run/, run/pid=1", ""},
		{"over a link", "l -> ../out/keep | l=x", "l=x", ""},
		{"folder over a link", "l -> ../out | l/, l/keep=x", "l/, l/keep=x", ""},
		{"link over a folder in use", "d/a=1, d -> ../out, d/keep=x", "d -> ../out, out/, out/keep=x", ""},
		{"link loop", "l -> l, l/a=1", "", "too many levels"},
		{"hard link", "a=1, b => a | a=2", "a=2, b=1", ""},
		{"hard link out", "h => ../out/keep", "", `".."`},
		{"hard link through a link", "l -> ../out, h => l/keep", "", "not a file of the image"},
		{"hard link to a link", "l -> ../out/keep, h => l", "h -> ../out/keep, l -> ../out/keep", ""},
		{"device", "null=1 | null!, zero!", "", ""},
		{"whiteout", "a=1, d/b=2, c=3 | .wh.a, .wh.d, .wh.absent", "c=3", ""},
		{"whiteout spares its own layer", "d/old=1 | d/new=2, .wh.d", "d/, d/new=2", ""},
		{"opaque", "d/a=1, d/s/b=2, e=3 | d/s/c=4, d/.wh..wh..opq, d/f=5", "d/, d/f=5, d/s/, d/s/c=4, e=3", ""},
		{"whiteout through a link", "l -> ../out | l/.wh.keep, l/.wh..wh..opq", "l -> ../out, out/", ""},
		{"whiteout of the parent", ".wh...", "", "must name a file"},
	} {
		t.Run(c.name, func(t *testing.T) {
			root, _, check := beside(t)
			var layers [][]byte
			for layer := range strings.SplitSeq(c.layers, " | ") {
				layers = append(layers, layerOf(t, strings.Split(layer, ", ")...))
			}
			_, err := applyAll(t, root, budget{1 << 20, 100}, layers...)
			check()
			if c.fails != "" {
				if err == nil || !strings.Contains(err.Error(), c.fails) {
					t.Fatalf("got %v, want an error with %q", err, c.fails)
				}
			} else if got := listing(t, root); err != nil || got != c.want {
				t.Fatalf("got %q, %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestUnpackNeverLeavesItsRoot(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	applied, throughLinks := 0, 0
	for range 150 {
		root, outside, check := beside(t)
		pick := func(from ...string) string { return from[random.IntN(len(from))] }
		name := func() string {
			return pick("", "", "a/", "b/", "/a/b/") + pick("a", "b", "keep", "etc", ".wh.keep", opaque)
		}
		var entries []string
		for range 8 {
			target := pick("..", "../out", "../../out/keep", outside, outside+"/keep", "/", "a")
			entries = append(entries, name()+pick("/", "=x", " -> "+target, " -> "+target, " => "+name()))
		}
		tr, _ := applyAll(t, root, budget{1 << 20, 100})
		for _, entry := range entries { // one a layer, so that a refusal does not end the run
			folder, _, nested := strings.Cut(strings.TrimPrefix(entry, "/"), "/")
			_, notLink := os.Readlink(filepath.Join(root, folder))
			layer := layerOf(t, entry)
			if tr.apply(t.Context(), bytes.NewReader(layer), fmt.Sprintf("sha256:%x", sha256.Sum256(layer))) == nil {
				if applied++; nested && notLink == nil {
					throughLinks++
				}
			}
		}
		_ = tr.finish()
		check()
	}
	if applied < 600 || throughLinks < 20 {
		t.Errorf("only %d entries were unpacked, %d of them through a link", applied, throughLinks)
	}
}

func TestUnpackedFilesSuitAnyUser(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	root := filepath.Join(t.TempDir(), "root")
	tr, err := applyAll(t, root, budget{1 << 20, 100},
		layerOf(t, "d/", "d/secret=1", "implied/setuid=#!sh", "etc/hosts -> /gone"))
	noError(t, err)
	noError(t, tr.finish())
	for name, want := range map[string]fs.FileMode{
		".": fs.ModeDir | 0o755, "d": fs.ModeDir | 0o755, "implied": fs.ModeDir | 0o755,
		"d/secret": 0o644, "implied/setuid": 0o755, "etc/hosts": 0o644, "etc/passwd": 0o644,
	} {
		info, err := os.Lstat(filepath.Join(root, name))
		noError(t, err)
		if info.Mode() != want || name[0] == 'd' && !info.ModTime().Equal(layerTime) {
			t.Errorf("%s: mode %v, time %v", name, info.Mode(), info.ModTime())
		}
	}
}

func TestUnpackLimits(t *testing.T) {
	limit := budget{64 << 10, 5}
	for name, c := range map[string]struct {
		layer []byte
		want  error
	}{
		"within":          {layerOf(t, "a="+strings.Repeat("x", 60<<10), "b", "c", "d", "e"), nil},
		"large file":      {layerOf(t, "a="+strings.Repeat("x", 65<<10)), errTooLarge},
		"many files":      {layerOf(t, "a", "b", "c", "d", "e", "f"), errTooLarge},
		"implied folders": {layerOf(t, "a/b/c/d/e/f"), errTooLarge},
		"endless padding": {append(layerOf(t, "a"), make([]byte, 1<<20)...), errTooLarge},
	} {
		if _, err := applyAll(t, filepath.Join(t.TempDir(), "root"), limit, c.layer); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
