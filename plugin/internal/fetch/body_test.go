package fetch

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"runtime"
	"strconv"
	"strings"
	"testing"
)

func TestBodies(t *testing.T) {
	for _, c := range []struct{ contentType, body, want string }{
		{"text/plain; charset=gbk", "\xd6\xd0\xce\xc4", `"text":"中文"`},
		{"text/html", "<meta charset=Shift_JIS>\x93\xfa\x96\x7b", "日本"},
		{"text/plain", strings.Repeat("a", 2000) + "é", "aé"},
		{"text/plain", strings.Repeat("a", 2000) + strings.Repeat("界", 200_000), "a界"},
		{"text/plain", "caf\xe9 au lait", "café"},
		{"text/csv", "a,b\ncaf\xe9,2\n", "café"},
		{"text/xml", "<?xml version='1.0' encoding='utf-16'?><a>é</a>", "<a>é</a>"},
		{"text/plain", "\xff\xfeh\x00i\x00", `"text":"hi"`},
		{"application/json", "\uFEFF{\"a\": 1}\r\n", `"json":{"a":1}`},
		{"application/json", `["<meta charset=gbk>中"]`, "中"},
		{"application/json", strings.Repeat("[", 101) + strings.Repeat("]", 101), `"text":"[[`},
		{"application/json", strings.Repeat("[", 100) + `"\"[{"` + strings.Repeat("]", 100), `"json":[[`},
		{"application/octet-stream", "a\x00b", "binary"},
	} {
		newRig(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", c.contentType)
			w.Header().Set("Long", strings.Repeat("x", 60_000))
			fmt.Fprint(w, c.body)
		}).check(`{"url":"http://a.test/x/","maxBodyChars":50000}`, c.want, "!\uFFFD")
	}
}

// stream sends as many bytes as the query says, gzipped if the path says so.
func stream(w http.ResponseWriter, r *http.Request) {
	size, _ := strconv.Atoi(r.URL.RawQuery)
	var out io.Writer = w
	if r.URL.Path == "/x/gzip" {
		w.Header().Set("Content-Encoding", "gzip")
		zipped, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		defer zipped.Close()
		out = zipped
	}
	chunk := []byte(strings.Repeat("The quick brown fox jumps over.\n", 2048))
	for ; size > 0; size -= len(chunk) {
		if _, err := out.Write(chunk[:min(size, len(chunk))]); err != nil {
			return
		}
	}
}

func TestLimits(t *testing.T) {
	r := newRig(t, stream)
	r.readLimit, r.saveLimit = 1<<20, 2<<20
	for _, path := range []string{"plain", "gzip"} {
		call := `{"url":"http://a.test/x/` + path + `?%d"%s}`
		r.check(fmt.Sprintf(call, 1<<20, ""), `"sizeBytes":1048576,"truncated":true`, "!reading stopped")
		r.check(fmt.Sprintf(call, 1<<60, ""), `"truncated":true`, "reading stopped at 1 MiB")
		r.check(fmt.Sprintf(call, 2<<20, `,"saveTo":"out"`), `"saved":{"path":"/w/out","operation":"create"}`,
			"[saved to /w/out]")
		if r.file.state != "committed" || r.file.Len() != 2<<20 {
			t.Errorf("%s, %d bytes", r.file.state, r.file.Len())
		}
		r.check(fmt.Sprintf(call, 2<<20+1, `,"saveTo":"out"`), `"code":"read"`, "nothing was saved")
		if r.file.state != "aborted" {
			t.Error(r.file.state)
		}
	}
	r.check(`{"url":"http://a.test/drip?duration=5&delay=0","timeoutMs":50}`, `"code":"timeout"`)
}

func TestEchoesAreMasked(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Echo", token)
		w.Header().Set("Content-Encoding", req.URL.RawQuery)
		w.Header().Set("Location", "http://b.test/?k="+url.QueryEscape(token))
		w.WriteHeader(http.StatusFound)
		fmt.Fprint(w, "<"+token+">")
	})
	r.check(`{"url":"http://a.test/x/","saveTo":"out"}`, "echo: [secret:k]", "?k=[secret:k]", "<[secret:k]>", "!s3cr")
	if got := r.file.String(); got != "<[secret:k]>" {
		t.Errorf("saved %q", got)
	}
	r.check(`{"url":"http://a.test/x/","maxBodyChars":5}`, "<[sec", "!s3cr")
	r.check(`{"url":"http://a.test/x/","followRedirects":true}`, "holds a secret", "!s3cr")
	r.check(`{"url":"https://example.com/x/?compress","auth":{"type":"secret","name":"k"}}`, `"code":"read"`,
		"cannot be checked")
	r.check(`{"url":"http://a.test/x/?gzip"}`, `"code":"read"`)
}

// A meter is a File that keeps nothing.
type meter struct{ memFile }

func (*meter) Write(p []byte) (int, error) { return len(p), nil }

// BenchmarkGiB reports all that a 1 GiB response makes client and server
// allocate, and all the memory that the process has taken from the system.
func BenchmarkGiB(b *testing.B) {
	for _, c := range []struct{ name, path, more string }{
		{"unsaved", "plain", ""}, {"saved", "plain", `,"saveTo":"out"`}, {"saved-gzip", "gzip", `,"saveTo":"out"`},
	} {
		b.Run(c.name, func(b *testing.B) {
			r := newRig(b, stream)
			arguments := fmt.Appendf(nil, `{"url":"http://a.test/x/%s?%d","timeoutMs":600000%s}`, c.path, 1<<30, c.more)
			options := Options{Create: func(string) (File, error) { return new(meter), nil }}
			b.ReportAllocs()
			for b.Loop() {
				result := r.call(arguments, options)
				if !result.OK {
					b.Fatal(result.Text())
				}
				b.SetBytes(result.SizeBytes)
			}
			var stats runtime.MemStats
			runtime.ReadMemStats(&stats)
			b.ReportMetric(float64(stats.Sys)/1e6, "sys-MB")
		})
	}
}
