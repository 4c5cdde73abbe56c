package fetch

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

// readBody streams the body through the masker to the file, if there is one,
// and keeps only as much of its start as the result can show.
func (c *Client) readBody(ctx context.Context, req *request, resp *http.Response, file File, r *Response) error {
	head := &headWriter{file: file, room: utf8.UTFMax*req.maxChars + 4096}
	limit := c.readLimit
	if file != nil {
		limit = c.saveLimit
	}
	tooLarge := fail(codeRead, "the body is over the %d MiB that saveTo can take; nothing was saved", limit>>20)
	if file != nil && resp.ContentLength > limit && req.method != http.MethodHead {
		return tooLarge
	}
	var raw io.Reader = resp.Body
	if resp.StatusCode == http.StatusSwitchingProtocols {
		raw = http.NoBody // Its body is a bare connection, which no timeout would end.
	}
	masked := &maskWriter{masker: c.masker(), to: head}
	body, err := decompress(ctx, raw, resp.Header.Values("Content-Encoding"), req.secret != "")
	if err == nil {
		r.SizeBytes, err = io.CopyBuffer(masked, io.LimitReader(body, limit+1), make([]byte, 64<<10))
	}
	if err == nil && r.SizeBytes <= limit {
		err = masked.end()
	}
	if err != nil {
		c.setBody(r, head.kept, true, req.maxChars, false)
	}
	if _, known := errors.AsType[*gate.Error](err); known {
		return err
	} else if err != nil {
		return fail(codeRead, "reading the body of a %d response failed after %d bytes: %v", r.Status, r.SizeBytes, err)
	}
	if r.SizeBytes > limit {
		if file != nil {
			return tooLarge
		}
		r.SizeBytes, head.cut = limit, true
		r.Note = fmt.Sprintf("reading stopped at %d MiB, so the body is larger than sizeBytes; "+
			"use saveTo to get all of it", limit>>20)
	}
	c.setBody(r, head.kept, head.cut, req.maxChars, file != nil)
	return nil
}

// A headWriter keeps the start of a stream, and passes all of it to a file.
type headWriter struct {
	file File
	room int
	kept []byte
	cut  bool
}

func (s *headWriter) Write(p []byte) (int, error) {
	n := min(len(p), s.room-len(s.kept))
	s.kept, s.cut = append(s.kept, p[:n]...), s.cut || n < len(p)
	if s.file != nil {
		if _, err := s.file.Write(p); err != nil {
			return 0, saveFailure(codeRead, err)
		}
	}
	return len(p), nil
}

// setBody fills in json or text from the start of a body, or all of it.
func (c *Client) setBody(r *Response, head []byte, cut bool, maxChars int, saved bool) {
	mediaType, _, _ := strings.Cut(strings.ToLower(r.ContentType), ";")
	decoded, recoded, isText := decode(head, cut, r.ContentType, mediaType)
	if !isText {
		r.Truncated = r.Note != ""
		if !saved && r.Note == "" {
			r.Note = "the body is binary; use saveTo to write it to a file"
		}
		return
	}
	if recoded {
		// A charset can spell a secret in bytes that the first pass did not know.
		decoded, _ = c.masker().mask(nil, decoded, !cut)
	}
	text := strings.ToValidUTF8(strings.TrimPrefix(string(decoded), "\uFEFF"), "\uFFFD")
	chars := 0
	for i := range text {
		if chars++; chars > maxChars {
			text, cut = text[:i], true
			break
		}
	}
	r.Truncated = cut
	looksLikeJSON := strings.Contains(mediaType, "json") || strings.IndexAny(strings.TrimSpace(text), "[{") == 0
	if cut && looksLikeJSON {
		r.JSON = json.RawMessage("null")
	}
	var compact bytes.Buffer
	if !cut && json.Compact(&compact, []byte(text)) == nil && depth(compact.Bytes()) <= maxDepth {
		r.JSON = compact.Bytes()
		return
	}
	r.Body = &text
}

// maxDepth is the deepest JSON that a result holds as JSON. Some clients' parsers stop at 128 levels, which
// include those of the message around the result.
const maxDepth = 100

// depth returns how deeply the arrays and objects of a valid JSON value nest.
func depth(value []byte) (deepest int) {
	level, inString := 0, false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '[' || c == '{':
			level++
			deepest = max(deepest, level)
		case c == ']' || c == '}':
			level--
		}
	}
	return deepest
}

// xmlEncoding finds the encoding in an XML prologue. One that can be read as ASCII is not UTF-16, whatever it says.
var xmlEncoding = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^\s*<\?xml[^>]{0,100}\sencoding\s*=\s*["'](?:utf-?16[\w-]*|([\w.:-]+))["']`)
})

// decode returns a body as UTF-8, if it is text.
func decode(body []byte, cut bool, contentType, mediaType string) (text []byte, recoded, isText bool) {
	whole := body
	for cut && len(body)-len(whole) < utf8.UTFMax-1 && len(whole) > 0 && !utf8.Valid(whole) {
		whole = whole[:len(whole)-1] // the cut may have split a character
	}
	valid := utf8.Valid(whole)
	encoding, name, declared := charset.DetermineEncoding(body, contentType)
	if found := xmlEncoding().FindSubmatch(body); !declared && found != nil && found[1] != nil {
		encoding, name, declared = charset.DetermineEncoding(body, "text/xml; charset="+string(found[1]))
	}
	// The library's guess is windows-1252, and it heeds a meta tag even in JSON.
	noMetaTag := name == "windows-1252" || !strings.Contains(mediaType, "html")
	isUTF8 := name == "utf-8" || !declared && (strings.Contains(mediaType, "json") || valid && noMetaTag)
	if text = body; !isUTF8 {
		text, _ = encoding.NewDecoder().Bytes(body) // bad bytes become U+FFFD
	}
	labelled := declared || strings.HasPrefix(mediaType, "text/") ||
		strings.HasSuffix(mediaType, "json") || strings.HasSuffix(mediaType, "xml")
	plausible := valid || mediaType == "" && strings.HasPrefix(http.DetectContentType(body), "text/")
	return text, !isUTF8, (labelled || plausible) && bytes.IndexByte(text, 0) < 0
}
