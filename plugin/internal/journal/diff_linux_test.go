package journal

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (f *fixture) diff(id string) string {
	h := f.history()
	_, runs, err := h.Find(id, false)
	f.must(err)
	return f.text(h.Difference(runs))
}

func (f *fixture) text(d Difference) string {
	var text strings.Builder
	f.must(d.Write(&text, func(_ string, data []byte) []byte { return data }))
	return text.String()
}

func TestDiff(t *testing.T) {
	f := newFixture(t)
	f.put("a", "one\ntwo\n")
	f.put("gone", "gone\n")
	f.put("dir/file", "file\n")
	run := f.run(func(p *program) {
		p.write("a", "one\n2\n")
		p.write("binary", "\x00")
		p.write("new", "new\n")
		f.must(p.remove("gone"))
		p.rename("dir", "other")
	})
	f.run(func(p *program) {
		p.rename("a", "b")
		p.write("b", "replaced by a later run\n")
	})
	f.put("new", "edited\n")
	const want = `diff --git a/a b/a
--- a/a
+++ b/a
@@ -1,2 +1,2 @@
 one
-two
+2
diff --git a/binary b/binary
new file mode 100644
Binary files /dev/null and b/binary differ
diff --git a/gone b/gone
deleted file mode 100644
--- a/gone
+++ /dev/null
@@ -1 +0,0 @@
-gone
diff --git a/new b/new
new file mode 100644
Not shown: it has changed since the run
diff --git a/dir/file b/other/file
rename from dir/file
rename to other/file
`
	if diff := f.diff(run); diff != want {
		t.Errorf("got\n%s\nwant\n%s", diff, want)
	}
	f.files.Hidden = []string{f.path("gone")}
	if diff := f.diff(run); strings.Contains(diff, "-gone") {
		t.Errorf("a hidden file was shown:\n%s", diff)
	}
}

func TestTheDiffSinceARunAppliesToTheTreeBeforeIt(t *testing.T) {
	f, earlier := newFixture(t), newFixture(t)
	for _, each := range []*fixture{f, earlier} {
		for _, relative := range []string{"a", "back", "dir/b", "dir/c"} {
			each.put(relative, relative+"\n")
		}
	}
	first := f.write("a", "1\n")
	f.mustUndo(f.write("back", "undone\n"))
	f.run(func(p *program) { p.rename("dir", "other") })
	f.run(func(p *program) {
		p.append("other/b", "more\n")
		p.write("new", "new\n")
	})
	f.put("a", "mine\n")

	h := f.history()
	_, runs, err := h.Find(first, true)
	f.must(err)
	diff := f.text(h.UntilNow(runs))
	patch := filepath.Join(t.TempDir(), "patch")
	f.must(os.WriteFile(patch, []byte(diff), 0o600))
	if err := earlier.git("apply", patch); err != nil || strings.Contains(diff, "back") {
		t.Fatalf("%v\n%s", err, diff)
	}
	for relative, want := range map[string]string{"a": "mine\n", "other/b": "dir/b\nmore\n", "other/c": "dir/c\n"} {
		earlier.expectFile(relative, want)
	}
}
