package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	maxRequest = 16 << 20
	// chunkSize is how much a client must send or read within each clientTimeout. A body of no more than that is too
	// small to count against the memory budgets.
	chunkSize = 64 << 10
)

// statuses holds every error code, those of [plugin.Error] among them.
func statuses() map[string]int {
	return map[string]int{"invalid": 400, "unauthorized": 401, "denied": 403, "not_found": 404, "method": 405,
		"timeout": 408, "conflict": 409, "too_large": 413, "range": 416, "busy": 429,
		"cancelled": 503, "unavailable": 503}
}

// These codes belong to HTTP, so no session gives them.
const (
	unauthorized plugin.Code = "unauthorized"
	wrongMethod  plugin.Code = "method"
	timedOut     plugin.Code = "timeout"
	badRange     plugin.Code = "range"
)

// codeOf returns the code under which a client is told of err.
func codeOf(err error) plugin.Code {
	if coded, ok := errors.AsType[*plugin.Error](err); ok {
		return coded.Code
	}
	return plugin.Unavailable
}

var (
	errTooLarge = plugin.TooLarge.Errorf("the request is over the limit of 16 MiB; " +
		"send data with PUT /v1/files/ and read it from the workspace")
	errSlow = timedOut.Errorf("the request's body came too slowly, so nothing was done")
)

// An exchange is one request and its response. It is the Reader of the one and the
// ResponseWriter of the other, and gives up on a client that is too slow at either.
type exchange struct {
	http.ResponseWriter
	request   *http.Request
	caller    *caller
	parameter string
	// retriesOnly504 says that the client takes any other refusal for a failure of its program.
	retriesOnly504 bool

	control *http.ResponseController
	body    io.Reader
	timeout time.Duration
	credit  int  // bytes that may be read before the deadline moves
	unread  bool // the body's end has not been seen
	broken  bool // and never will be
	status  int
}

func newExchange(w http.ResponseWriter, r *http.Request, from *caller, timeout time.Duration) *exchange {
	w.Header().Set("X-Request-Id", from.origin.ID)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	return &exchange{ResponseWriter: w, request: r, caller: from, control: http.NewResponseController(w),
		body: r.Body, timeout: timeout, unread: r.ContentLength != 0}
}

func (x *exchange) Read(p []byte) (int, error) {
	if !x.unread {
		return 0, io.EOF // A deadline set now would cancel the call.
	}
	if x.credit <= 0 {
		x.credit = chunkSize
		_ = x.control.SetReadDeadline(time.Now().Add(x.timeout))
	}
	n, err := x.body.Read(p)
	x.credit -= n
	x.unread, x.broken = !errors.Is(err, io.EOF), err != nil
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = errSlow
	}
	return n, err
}

func (x *exchange) WriteHeader(status int) {
	if x.status != 0 {
		return
	}
	x.status = status
	if x.unread {
		x.Header().Set("Connection", "close") // or the answer would wait for the body
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (written int, err error) {
	x.WriteHeader(http.StatusOK)
	for part := range slices.Chunk(p, chunkSize) {
		_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
		n, err := x.ResponseWriter.Write(part)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (x *exchange) Flush() {
	x.WriteHeader(http.StatusOK)
	_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
	_ = x.control.Flush()
}

// finish takes the rest of a refused body, within reason. Many clients read
// nothing until they have sent it all, and would see a reset in place of the answer.
func (x *exchange) finish() {
	_ = x.control.SetWriteDeadline(time.Now().Add(x.timeout))
	if x.unread && !x.broken {
		x.Flush()
		_ = x.control.SetReadDeadline(time.Now().Add(min(x.timeout, 5*time.Second)))
		_, _ = io.CopyN(io.Discard, x.body, 8*maxRequest)
	}
}

func (x *exchange) reply(status int, value any) error {
	text, raw := value.(json.RawMessage)
	if !raw {
		var err error
		if text, err = json.Marshal(value); err != nil {
			return err
		}
	}
	x.Header().Set("Content-Type", "application/json")
	x.Header().Set("Content-Length", strconv.Itoa(len(text)+1))
	x.WriteHeader(status)
	_, _ = x.Write(text)
	_, _ = x.Write([]byte{'\n'})
	return nil
}

func (x *exchange) fail(err error) {
	if errors.Is(err, errSlow) { // A session takes it for any other failure to read an upload.
		err = errSlow
	}
	code := string(codeOf(err))
	status := cmp.Or(statuses()[code], http.StatusServiceUnavailable)
	if status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		x.Header().Set("Retry-After", "1")
		if x.retriesOnly504 {
			status = http.StatusGatewayTimeout
		}
	}
	_ = x.reply(status, map[string]any{"error": map[string]string{"code": code, "message": err.Error()}})
}
