package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin"
)

// sharedBudget bounds the bytes of large bodies that all tenants together have in memory. Each tenant may have
// maxRequest. On its way to a sandbox a call is copied about six times.
const sharedBudget = maxRequest + 4<<20

// readBody returns a call's whole body. A large call counts against its tenant's
// and the server's budget until it is answered, since it is in memory till then.
func (s *Server) readBody(x *exchange) (body []byte, err error) {
	switch size := x.request.ContentLength; {
	case size > maxRequest:
		return nil, errTooLarge
	case size >= 0:
		body, err = s.readKnownLength(x, x.bodyWithDeadline(), size)
	default:
		if body, err = io.ReadAll(io.LimitReader(x, chunkSize+1)); len(body) > chunkSize {
			body, err = s.readChunked(x, body)
		}
	}
	if errors.As(err, new(*plugin.Error)) {
		return nil, err
	} else if errors.As(err, new(*fs.PathError)) {
		return nil, fmt.Errorf("the request's body could not be stored: %w", errors.Unwrap(err))
	} else if err != nil {
		return nil, plugin.Invalid.Errorf("the request's body did not arrive whole: %w", err)
	}
	return usertext.Decode(body), nil
}

func (s *Server) readKnownLength(x *exchange, from io.Reader, size int64) ([]byte, error) {
	if size > chunkSize {
		if err := s.reserve(x.request.Context(), x.caller, size); err != nil {
			return nil, err
		}
		x.caller.bodySize = size
	}
	body := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err := body.ReadFrom(from)
	return body.Bytes(), err
}

// readChunked reads a chunked body to a file first, so that it asks the budgets for no more than it needs.
func (s *Server) readChunked(x *exchange, start []byte) ([]byte, error) {
	t := x.caller.tenant
	if err := s.acquire(x.request.Context(), x.caller, t.spool, 1); err != nil {
		return nil, err
	}
	defer t.spool.Release(1)
	if err := os.MkdirAll(t.config.StateDir, 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(t.config.StateDir, "body-")
	if err != nil {
		return nil, err
	}
	if os.Remove(file.Name()) != nil { // Windows cannot remove an open file.
		defer os.Remove(file.Name())
	}
	defer file.Close()
	body := io.MultiReader(bytes.NewReader(start), x.bodyWithDeadline())
	size, err := io.Copy(file, io.LimitReader(body, maxRequest+1))
	if err != nil {
		return nil, err
	} else if size > maxRequest {
		return nil, errTooLarge
	}
	return s.readKnownLength(x, io.NewSectionReader(file, 0, size), size)
}

// bodyWithDeadline returns the request's body, with a limit on how long all of it may take from the first read. The
// budgets are shared, so even a steady trickle may not hold them for long.
func (x *exchange) bodyWithDeadline() io.Reader {
	var deadline time.Time
	return readerFunc(func(p []byte) (int, error) {
		if deadline.IsZero() {
			x.credit, deadline = 0, time.Now().Add(4*x.timeout)
		} else if x.unread && time.Now().After(deadline) {
			return 0, errSlow
		}
		return x.Read(p)
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// reserve holds size more of the tenant's and the server's budget, until c has been answered.
func (s *Server) reserve(ctx context.Context, c *caller, size int64) error {
	if size <= chunkSize {
		return nil
	}
	for _, budget := range []*semaphore.Weighted{c.tenant.bodies, s.bodies} {
		if err := s.acquire(ctx, c, budget, size); err != nil {
			return err
		}
		context.AfterFunc(c.answered, func() { budget.Release(size) })
	}
	return nil
}

// acquire waits for a share of a budget, for as long as c can be kept waiting.
func (s *Server) acquire(ctx context.Context, c *caller, budget *semaphore.Weighted, share int64) error {
	if !c.patient {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.options.clientTimeout)
		defer cancel()
	}
	if budget.Acquire(ctx, share) != nil {
		return busy("it holds as many large calls as it may")
	}
	return nil
}
