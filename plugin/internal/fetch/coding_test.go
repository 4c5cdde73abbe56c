package fetch

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

func TestCodingsThatWereNotAskedFor(t *testing.T) {
	pack := func(coding, text string) []byte {
		var packed bytes.Buffer
		var w io.WriteCloser = gzip.NewWriter(&packed)
		switch coding {
		case "br":
			w = brotli.NewWriter(&packed)
		case "zstd":
			w, _ = zstd.NewWriter(&packed)
		}
		_, _ = io.WriteString(w, text)
		w.Close()
		return packed.Bytes()
	}
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		coding := req.URL.RawQuery
		w.Header().Set("Content-Encoding", coding)
		if coding == "gzip" {
			_, _ = w.Write(append(append(pack(coding, `{"a":`), pack(coding, `12345}`)...), "\r\n\x00 and more"...))
		} else {
			_, _ = w.Write(pack(coding, `{"a":12345}`))
		}
	})
	for _, coding := range []string{"br", "zstd", "gzip"} {
		r.readLimit = maxRead
		r.check(`{"url":"http://a.test/x/?`+coding+`"}`, `"json":{"a":12345}`)
		r.readLimit = 8
		r.check(`{"url":"http://a.test/x/?`+coding+`"}`, "reading stopped", "!12345")
	}
}

func TestAnXMLPrologueNamesTheEncoding(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", req.Header.Get("Accept"))
		fmt.Fprint(w, "<?xml version='1.0' encoding='GBK'?><a>\xd6\xd0\xce\xc4</a>")
	})
	r.check(`{"url":"http://a.test/x/","headers":{"Accept":"application/rss+xml"}}`, "<a>中文</a>")
	r.check(`{"url":"http://a.test/x/","headers":{"Accept":"text/xml; charset=latin1"}}`, "<a>ÖÐÎÄ</a>")
}

func TestCookiesLastForOneChainOfRedirects(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, req *http.Request) {
		w.Header()["Set-Cookie"] = []string{"a=new; Path=/; Expires=Fri, 01 Jan 2100 00:00:00 GMT", "b=2; Path=/x"}
		http.Redirect(w, req, "http://"+req.URL.RawQuery+"/cookies", http.StatusFound)
	})
	const call = `{"url":"http://a.test/x/?%s","followRedirects":true,"headers":{"Cookie":"a=old; c=3"}}`
	r.check(fmt.Sprintf(call, "a.test"), `"a":"new"`, `"c":"3"`, `!"b":`)
	r.check(fmt.Sprintf(call, "b.test"), `"status":200`, `!"a":`)
	r.check(`{"url":"http://a.test/cookies"}`, `"status":200`, `!"a":`)
	r.check(`{"url":"http://a.test/x/?a.test"}`, `GMT\nb=2`, "GMT\nset-cookie: b=2")
}

func TestAFailureKeepsWhatHadCome(t *testing.T) {
	r := newRig(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "data: 1\n\n"+token+"\n\n"+token[:6])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	r.check(`{"url":"http://a.test/x/"}`, `"ok":false`, `"partial":{"status":200`, `"text":"data: 1\n\n[secret:k]\n\n"`)
	r.check(`{"url":"http://gone.test/"}`, "!partial")
}
