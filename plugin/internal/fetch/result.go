package fetch

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// Sizes in bytes. The parts of the model's text add up to less than 48,000.
const (
	maxMessage     = 4000
	maxTextBody    = 36_000
	maxTextHeaders = 3000
	maxTextLine    = 2000
)

// A Result is the outcome of a call. It has a Response if OK is true, and an
// Error otherwise.
type Result struct {
	OK bool `json:"ok"`
	*Response
	Error *Failure `json:"error,omitempty"`
	// Partial is set beside Error if the server had begun to answer.
	Partial *Partial `json:"partial,omitempty"`
}

// A Partial is the start of a response that did not end well.
type Partial struct {
	Status  int               `json:"status"`
	Headers map[string]string `json:"headers"`
	Text    string            `json:"text"`
}

// A Response is what a server answered, whatever its status.
type Response struct {
	Status      int               `json:"status"`
	StatusText  string            `json:"statusText"`
	DurationMs  int64             `json:"durationMs"`
	SizeBytes   int64             `json:"sizeBytes"`
	Truncated   bool              `json:"truncated"`
	ContentType string            `json:"contentType,omitempty"`
	Headers     map[string]string `json:"headers"`
	RedirectTo  string            `json:"redirectTo,omitempty"`
	JSON        json.RawMessage   `json:"json,omitempty"`
	Body        *string           `json:"text,omitempty"`
	// Note says why there is no text, or that reading stopped at the limit.
	Note  string `json:"note,omitempty"`
	Saved *Saved `json:"saved,omitempty"`

	finalURL string // set if a redirect was followed
}

// Saved describes the file that a body went to.
type Saved struct {
	Path      string `json:"path"`
	Operation string `json:"operation" enum:"create,update"`
}

// A Failure says why there is no response.
type Failure struct {
	Stage   string `json:"stage" enum:"request"`
	Code    string `json:"code" enum:"invalid,denied,dns,connect,tls,timeout,read"`
	Message string `json:"message"`
}

// describe returns all of a response but its body.
func (c *Client) describe(resp *http.Response) *Response {
	_, statusText, _ := strings.Cut(resp.Status, " ")
	statusText = inert.Line(c.maskValid(statusText))
	r := &Response{Status: resp.StatusCode, StatusText: statusText, Headers: map[string]string{}}
	for name, values := range resp.Header {
		separator := ", "
		if name == "Set-Cookie" {
			separator = "\n" // A cookie's date holds a comma.
		}
		r.Headers[c.maskValid(strings.ToLower(name))] = c.maskValid(strings.Join(values, separator))
	}
	r.ContentType = c.maskValid(resp.Header.Get("Content-Type"))
	if r.Status/100 == 3 {
		r.RedirectTo = c.maskValid(resp.Header.Get("Location"))
	}
	return r
}

// Text renders the result for a model, in under 48,000 bytes.
func (r *Result) Text() string {
	if !r.OK {
		text := fmt.Sprintf("[request failed: %s] %s", r.Error.Code, r.Error.Message)
		if p := r.Partial; p != nil {
			text += fmt.Sprintf("\n[the server had begun to answer: HTTP %d]\n%s", p.Status, clip(p.Text, maxTextBody))
		}
		return strings.TrimSuffix(text, "\n")
	}
	status := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", r.Status, clip(r.StatusText, 100)))
	lines := append([]string{fmt.Sprintf("%s (%d bytes, %dms)", status, r.SizeBytes, r.DurationMs)}, r.headerLines()...)
	if body := r.body(); body != "" {
		lines = append(lines, "", clip(strings.TrimSuffix(body, "\n"), maxTextBody))
	}
	return strings.Join(append(lines, r.Markers()...), "\n")
}

func (r *Response) body() string {
	if r.Body != nil {
		return *r.Body
	}
	return string(r.JSON)
}

// Markers returns the bracketed lines with which the text of a response ends.
func (r *Result) Markers() (lines []string) {
	if !r.OK {
		return nil
	}
	body := r.body()
	mark := func(format, value string) {
		if value != "" {
			lines = append(lines, fmt.Sprintf(format, oneLine(value, maxTextLine)))
		}
	}
	switch {
	case r.Saved != nil && (r.Truncated || len(body) > maxTextBody):
		lines = append(lines, "[body truncated; the file has all of it]")
	case len(body) > maxTextBody:
		lines = append(lines, "[body truncated; use saveTo to get all of it]")
	case r.Truncated && r.Note == "":
		lines = append(lines, "[body truncated; raise maxBodyChars or use saveTo]")
	}
	mark("[%s]", r.Note)
	mark("[redirected to %s]", r.finalURL)
	mark("[redirect to %s not followed]", r.RedirectTo)
	if r.Saved != nil {
		mark("[saved to %s]", r.Saved.Path)
	}
	return lines
}

// headerLines returns as many headers as fit, the shortest first to be kept.
func (r *Response) headerLines() []string {
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		for value := range strings.SplitSeq(r.Headers[name], "\n") {
			lines = append(lines, oneLine(name+": "+value, maxTextHeaders))
		}
	}
	slices.SortStableFunc(lines, func(a, b string) int { return len(a) - len(b) })
	kept, size := 0, 0
	for ; kept < len(lines) && size+len(lines[kept]) < maxTextHeaders; kept++ {
		size += len(lines[kept]) + 1
	}
	slices.Sort(lines[:kept])
	if kept < len(lines) {
		return append(lines[:kept], fmt.Sprintf("[%d more headers not shown]", len(lines)-kept))
	}
	return lines
}

// oneLine makes text that a server or a caller chose into one inert line of about limit bytes.
func oneLine(text string, limit int) string { return clip(inert.LineOf(text, limit), limit) }

// clip cuts text to about limit bytes, between characters.
func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
