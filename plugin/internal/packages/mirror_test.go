package packages

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

// newMirror returns a mirror for which every name is public, and every connection leads to handler.
func newMirror(t *testing.T, url string, operator policy.Network, handler http.HandlerFunc) *Mirror {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	index, err := ParseIndex(url)
	if err != nil {
		t.Fatal(err)
	}
	g := gate.New(gate.Config{
		Network: index.Network(operator), Getenv: func(string) string { return "" },
		Lookup: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("93.184.215.14")}, nil
		},
		Dial: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("tcp", server.Listener.Addr().String())
		},
	})
	t.Cleanup(g.Close)
	return &Mirror{
		Index: index, Gate: g, Observe: func(gate.Decision) {}, Progress: func(string) {}, Refuse: func(error) {},
	}
}

// expect asks for a path as an installer would. want is part of the body, or of the trouble.
func expect(t *testing.T, m *Mirror, path string, status int, want string) {
	t.Helper()
	var out bytes.Buffer
	m.Serve(t.Context(), struct {
		io.Reader
		io.Writer
	}{strings.NewReader("GET http://" + mirrorHost + path + " HTTP/1.1\r\n\r\n"), &out})
	resp, err := http.ReadResponse(bufio.NewReader(&out), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	got, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		got = fmt.Append(got, m.LastError())
	}
	if resp.StatusCode != status || !bytes.Contains(got, []byte(want)) || bytes.Contains(got, []byte("hunter")) {
		t.Errorf("%s: want %d %q, got %d %q", path, status, want, resp.StatusCode, got)
	}
}

func privateIndex(w http.ResponseWriter, r *http.Request) {
	user, _, _ := r.BasicAuth()
	switch r.URL.Path {
	case "/hunter1/simple/a-b/":
		http.Redirect(w, r, "/moved/a-b/", http.StatusMovedPermanently)
	case "/moved/a-b/":
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		defer z.Close()
		_, _ = io.WriteString(z, `
<A HREF="../a_b-1%2Bcpu.whl#sha256=11" data-requires-python="&gt;=3.9" data-yanked>x</A>
<a href="http://files.test/a_b-2.whl?token=hunter3#sha256=22"></a> <a href="/away/a_b-3.whl"></a>
<a href="http://127.0.0.1:1/a_b-4.whl"></a> <a href="file:///etc/a_b-5.whl"></a>`)
	case "/away/a_b-3.whl":
		http.Redirect(w, r, "http://files.test/signed", http.StatusFound)
	case "/hunter1/simple/loop/":
		http.Redirect(w, r, r.URL.Path, http.StatusFound)
	default:
		fmt.Fprintf(w, "%s%s as %q", r.Host, r.URL.EscapedPath(), user)
	}
}

func TestMirrorServesOnlyWhatTheIndexLists(t *testing.T) {
	const url = "http://me:hunter2@index.test/hunter1/simple"
	m := newMirror(t, url, policy.Network{}, privateIndex)
	expect(t, m, "/0/a_b-1+cpu.whl", 404, "does not list")
	expect(t, m, "/simple/A.B/", 200,
		`<a href="/0/a_b-1+cpu.whl#sha256=11" data-requires-python="&gt;=3.9" data-yanked=""></a>`)
	expect(t, m, "/0/a_b-1%2Bcpu.whl", 200, `index.test/moved/a_b-1%2Bcpu.whl as "me"`)
	expect(t, m, "/0/a_b-1%2Bcpu.whl.metadata", 200, `index.test/moved/a_b-1%2Bcpu.whl.metadata as "me"`)
	expect(t, m, "/1/../../other", 200, `files.test/a_b-2.whl as ""`)
	expect(t, m, "/2/a_b-3.whl", 200, `files.test/signed as ""`)
	expect(t, m, "/3/a_b-4.whl", 403, "loopback")
	expect(t, m, "/4/a_b-5.whl", 403, "must start with http")
	expect(t, m, "/simple/../../admin/", 404, "not a package's name")
	expect(t, m, "/simple/no-index-page/", 404, "usually ends in /simple/")
	expect(t, m, "/simple/loop/", 403, "too many redirects")

	m = newMirror(t, url, policy.Network{Public: policy.PublicNone}, privateIndex)
	m.Hashes = map[string][]string{"a-b": {"sha256:22"}}
	expect(t, m, "/simple/a-b/", 200, "<!DOCTYPE html>\n<a href=\"/0/a_b-2.whl#sha256=22\">")
	expect(t, m, "/0/a_b-2.whl", 403, "--allow-net files.test:80")
}

func TestPinnedFilesAreHashed(t *testing.T) {
	right := fmt.Sprintf("%x", sha256.Sum256([]byte("/a-1.whl")))
	m := newMirror(t, "http://index.test", policy.Network{}, func(w http.ResponseWriter, r *http.Request) {
		pages := map[string]string{
			"/a/": `<a href="/a-1.whl"></a> <a href="/a-2.whl#sha256=` + right + `"></a>`,
			"/b/": `<a href="/b-1.whl#sha256=11"></a>`,
		}
		fmt.Fprint(w, cmp.Or(pages[r.URL.Path], r.URL.Path))
	})
	var refused error
	m.Refuse = func(err error) { refused = err }
	m.Hashes = map[string][]string{"a": {"sha256:" + right}, "b": {"sha256:" + right}}
	expect(t, m, "/simple/a/", 200, `"/0/a-1.whl"`)
	if expect(t, m, "/0/a-1.whl", 200, "/a-1.whl"); refused != nil {
		t.Errorf("the right file was refused: %v", refused)
	}
	if expect(t, m, "/1/a-2.whl", 200, ""); !strings.Contains(fmt.Sprint(refused), "a-2.whl has the hash") {
		t.Errorf("the wrong file gave %v", refused)
	}
	expect(t, m, "/simple/b/", 403, "no file of b with a hash")
}

func TestADownloadThatIsCutGoesOn(t *testing.T) {
	defer func(pause time.Duration) { firstPause = pause }(firstPause)
	firstPause = time.Millisecond
	const whole = "<first half, second half>"
	cut := func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(whole)))
		fmt.Fprint(w, whole[:12])
	}
	for name, c := range map[string]struct {
		later   http.HandlerFunc
		refusal string
	}{
		"with ranges": {later: func(w http.ResponseWriter, r *http.Request) {
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(whole))
		}},
		"without": {later: func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, whole) }},
		"always":  {cut, "was cut short (tried 4 times)"},
		"gone":    {http.NotFound, "has no file"},
		"changed": {func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, whole, "!") }, "has the hash sha512:"},
	} {
		var asked atomic.Int32
		m := newMirror(t, "http://index.test", policy.Network{}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/a/" {
				fmt.Fprint(w, `<a href="/a-1.whl#sha256=11"></a>`)
			} else if asked.Add(1) == 1 {
				cut(w, r)
			} else {
				c.later(w, r)
			}
		})
		refusal := ""
		m.Refuse = func(err error) { refusal = err.Error() }
		m.Hashes = map[string][]string{"a": {fmt.Sprintf("sha512:%x", sha512.Sum512([]byte(whole)))}}
		expect(t, m, "/simple/a/", 200, "a-1.whl")
		if expect(t, m, "/0/a-1.whl", 200, whole[:12]); !strings.Contains(refusal, c.refusal) ||
			c.refusal == "" && refusal != "" {
			t.Errorf("%s: the refusal is %q", name, refusal)
		}
	}
}

func TestOnlyAMissingPageLetsTheInstallerGoOn(t *testing.T) {
	defer func(pause time.Duration) { firstPause = pause }(firstPause)
	firstPause = time.Millisecond
	for _, c := range []struct {
		answers []int // The index gives these, and then the page. 0 drops the connection.
		status  int
		want    string
	}{
		{[]int{429, 503, 0}, 200, "a-1.whl"},
		{[]int{429, 429, 429, 429}, 403, "answered 429 for package a"},
		{[]int{503, 503, 503, 503}, 403, "tried 4 times"},
		{[]int{0, 0, 0, 0}, 403, "no valid answer"},
		{[]int{401}, 403, "user:password@"},
		{[]int{404}, 404, "has no package a"},
	} {
		var asked atomic.Int32
		m := newMirror(t, "http://index.test", policy.Network{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			if i := int(asked.Add(1)) - 1; i >= len(c.answers) {
				fmt.Fprint(w, `<a href="a-1.whl"></a>`)
			} else if c.answers[i] == 0 {
				panic(http.ErrAbortHandler)
			} else {
				w.WriteHeader(c.answers[i])
			}
		})
		ended := false
		m.Refuse = func(error) { ended = true }
		if expect(t, m, "/simple/a/", c.status, c.want); ended != (c.status == 403) {
			t.Errorf("%v: the installation ended: %v", c.answers, ended)
		}
	}
}

func TestPyPIOpensOnlyItsTwoHosts(t *testing.T) {
	index, _ := ParseIndex("")
	rule, _ := policy.ParseRule("other.test")
	network := index.Network(policy.Network{Allow: []policy.Rule{rule}, Public: policy.PublicAll})
	for host, want := range map[string]bool{"pypi.org": true, "files.pythonhosted.org": true, "other.test": false} {
		if to, _ := policy.ParseEndpoint(host, "443"); network.CheckHost(to).Allowed != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}

func TestParseIndexKeepsSecrets(t *testing.T) {
	for _, url := range []string{
		"hunter2", "file:///hunter2", "https://me:hunter2/x@a.test", "https://me:12/hunter2@a.test",
		"https://me:1#hunter2@a.test",
	} {
		if _, err := ParseIndex(url); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
	a, _ := ParseIndex("https://me:old@a.test/simple")
	b, _ := ParseIndex(" https://me:new@a.test/simple/ ")
	if a.Identity() != b.Identity() || a.String() != "a.test:443" {
		t.Errorf("%s and %s differ", a.Identity(), b.Identity())
	}
}
