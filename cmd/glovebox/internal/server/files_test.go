//go:build unix

package server_test

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/internal/testenv"
)

func TestFilePolicy(t *testing.T) {
	s := newSite(t)
	s.embed(time.Minute, "alice", "bob")
	for _, name := range []string{"bob/theirs", "alice/dir/own", "alice/.env", "alice/.git/HEAD",
		"alice/.git/objects/x", "alice/.git/refs/x"} {
		s.write(name, "text of "+name)
	}
	s.write("alice/.git/config", "[core]\nhooksPath = hooks\n")
	s.write("alice/hooks/pre-commit", "true")
	for link, target := range map[string]string{
		"in": "dir/own", "indir": "dir", "env": ".env", "githooks": "hooks", "loop": "loop",
		"out": "../bob/theirs", "outdir": s.path("bob"), "nowhere": "../bob/absent",
		"around": "../bob/../alice/dir/own",
	} {
		s.must(os.Symlink(target, s.path("alice/"+link)))
	}
	s.must(syscall.Mkfifo(s.path("alice/pipe"), 0o600))

	for path, want := range map[string][2]int{ // GET, then PUT
		"dir/own": {200, 200}, "in": {200, 200}, "indir/own": {200, 200}, s.path("alice/dir/own"): {200, 200},
		"a/b/new": {404, 201},
		".env":    {403, 403}, "env": {403, 403},
		".git/config": {200, 403}, ".git/hooks/post-merge": {404, 403}, "sub/.git/config": {404, 403},
		"hooks/pre-commit": {200, 403}, "githooks/pre-commit": {200, 403},
		"out": {403, 403}, "outdir/theirs": {403, 403}, "outdir/absent": {403, 403}, "nowhere": {403, 403},
		"around":        {403, 403},
		"../bob/theirs": {403, 403}, "dir/%2E%2E/%2E%2E/bob/theirs": {403, 403}, s.path("bob/theirs"): {403, 403},
		"": {200, 400}, "dir": {400, 400}, "dir/": {200, 400}, "dir/own/x": {400, 400}, "pipe": {400, 400},
		"loop":  {400, 400},
		"a%00b": {400, 400}, strings.Repeat("n", 300): {400, 400},
	} {
		got, put := s.send("alice", "GET", "/v1/files/"+path, ""), s.send("alice", "PUT", "/v1/files/"+path, "new")
		if [2]int{got.code, put.code} != want {
			t.Errorf("%s: got %v and %v, want %v", path, got, put, want)
		}
	}
	entries, _ := os.ReadDir(s.path("bob"))
	if len(entries) != 1 || s.read("bob/theirs") != "text of bob/theirs" || s.read("alice/dir/own") != "new" {
		t.Errorf("the other workspace holds %v, or the own one was not written", entries)
	}

	// A link must not tell whether its target exists.
	reason := func(link string) string {
		_, text, _ := strings.Cut(s.send("alice", "GET", "/v1/files/"+link, "").body, "denied: ")
		return text
	}
	if reason("out") == "" || reason("out") != reason("nowhere") ||
		reason("outdir/theirs/x") != reason("outdir/absent/x") {
		t.Errorf("%q differs from %q", reason("out"), reason("nowhere"))
	}
}

func TestListingAndDeleting(t *testing.T) {
	s := newSite(t)
	s.embed(time.Minute, "alice", "bob")
	for _, name := range []string{"bob/theirs", "alice/dir/own", "alice/.env", "alice/.git/HEAD", "alice/z"} {
		s.write(name, "text")
	}
	s.must(os.Symlink("../bob", s.path("alice/out")))
	list := func(path string) answer { return s.send("alice", "GET", "/v1/files/"+path, "") }
	expect(t, list("dir/"), 200, `{"entries":[{"name":"own","type":"file","size":4}]}`)
	lacks(t, expect(t, list(""), 200, `"dir","type":"directory"`, `"out","type":"link"`).body, ".env")
	expect(t, list("?after=out"), 200, `{"entries":[{"name":"z",`)
	for path, status := range map[string]int{"out/": 403, "../": 403, "../bob/": 403, "absent/": 404, "z/": 400} {
		expect(t, list(path), status)
	}

	s.must(os.Mkdir(s.path("alice/empty"), 0o700))
	for _, c := range []struct {
		path   string
		status int
	}{
		{"out/theirs", 403}, {"../bob/theirs", 403}, {".env", 403}, {".git/HEAD", 403}, {".", 403}, {"", 400},
		{"dir", 400}, {"dir/own", 200}, {"dir/own", 404}, {"dir", 200}, {"empty/", 200}, {"out", 200},
	} {
		expect(t, s.send("alice", "DELETE", "/v1/files/"+c.path, ""), c.status)
	}
	if entries, _ := os.ReadDir(s.path("alice")); len(entries) != 3 || s.read("bob/theirs") != "text" {
		t.Errorf("the workspace holds %v, or the other one was changed", entries)
	}
	expect(t, s.call("alice", "undo", nil), 200, "/alice/out")
}

func TestFilesStream(t *testing.T) {
	s := newSite(t)
	srv := s.embed(time.Minute, "alice")
	s.write("alice/data", "old")
	megabyte := strings.Repeat("0123456789abcdef", 64<<10)
	halfSent := func() io.ReadWriteCloser {
		conn := s.begin("alice", "PUT /v1/files/data", 20<<20)
		_, err := io.WriteString(conn, strings.Repeat(megabyte, 10))
		s.must(err)
		testenv.Await(s, "the first half to be on disk", func() bool {
			entries, _ := os.ReadDir(s.path("alice"))
			info, err := entries[0].Info()
			return err == nil && info.Size() == 10<<20
		})
		expect(t, s.send("alice", "GET", "/v1/files/data", ""), 200, "old")
		return conn
	}
	s.must(halfSent().Close())
	testenv.Await(s, "the upload to be dropped", func() bool { return srv.Open() == 0 })
	if entries, _ := os.ReadDir(s.path("alice")); len(entries) != 1 {
		t.Fatalf("a broken upload left %v", entries)
	}

	_, err := io.WriteString(halfSent(), strings.Repeat(megabyte, 10))
	s.must(err)
	testenv.Await(s, "the upload to end", func() bool { return srv.Open() == 0 })
	if a := expect(t, s.send("alice", "GET", "/v1/files/data", ""), 200); a.body != strings.Repeat(megabyte, 20) {
		t.Errorf("got %d other bytes", len(a.body))
	}
	part := s.request("alice", "GET", "/v1/files/data", nil)
	part.Header.Set("Range", "bytes=-3")
	expect(t, s.do(part), 206, "def")
	part.Header.Set("Range", "bytes=99999999999-")
	expect(t, s.do(part), 416, `{"error":{"code":"range"`)

	expect(t, s.send("alice", "PUT", "/v1/files/page.html", "<script></script>"), 201)
	kind := s.send("alice", "HEAD", "/v1/files/page.html", "").header.Get("Content-Type")
	if kind != "application/octet-stream" {
		t.Errorf("a page is served as %q", kind)
	}
	expect(t, s.send("alice", "PUT", "/v1/files/empty", ""), 201)
}

func TestChangesAndUndoReachBackOverREST(t *testing.T) {
	s := newSite(t)
	s.backend = "native"
	s.configure("full_enforcement = true", s.tenant("alice"), s.tenant("bob"))
	s.start()
	first := expect(t, s.python("alice", "open('a', 'w').write('one')"), 200).RunID
	expect(t, s.send("alice", "PUT", "/v1/files/b", "two"), 201)
	expect(t, s.call("alice", "changes", nil), 200, first, "file_put")
	expect(t, s.call("alice", "changes", object{"since": first}), 200, "+one", "+two")
	expect(t, s.call("bob", "changes", object{"since": first}), 404)
	expect(t, s.call("bob", "undo", object{"to": first}), 404)
	expect(t, s.call("alice", "undo", object{"to": first}), 200, `"undid":"`+first)
	if left, _ := os.ReadDir(s.path("alice")); len(left) > 0 {
		t.Errorf("the undo left %v", left)
	}
}
