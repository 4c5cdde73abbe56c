package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"
)

// sharedBudget is for the large calls of all tenants, each of which may hold
// maxRequest. On its way to a sandbox a call is copied about six times.
const sharedBudget = maxRequest + 4<<20

// readBody returns a call's whole body. A large call counts against its tenant's
// and the server's budget until it is answered, since it is in memory till then.
func (s *Server) readBody(x *exchange) (body []byte, err error) {
	size := x.request.ContentLength
	if size > maxRequest {
		return nil, errTooLarge
	}
	if size <= stride { // or unknown
		body, err = io.ReadAll(io.LimitReader(x, stride+1))
	}
	if size > stride || len(body) > stride {
		if size < 0 {
			size = maxRequest
		}
		if err := s.growBudget(x, size); err != nil {
			return nil, err
		}
		body, err = x.readLarge(slices.Grow(body, int(size)+stride))
	}
	if err != nil && !errors.As(err, new(problem)) {
		return nil, problem{"invalid", "the request's body did not arrive whole: " + err.Error()}
	} else if err != nil {
		return nil, err
	}
	if int64(len(body)) < x.held {
		body = slices.Clone(body)
		s.shrinkBudget(x, int64(len(body)))
	}
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	return body, s.growBudget(x, resultSize(body))
}

func (x *exchange) readLarge(start []byte) ([]byte, error) {
	// The budget is shared, so even a steady trickle may not hold it for long.
	body, deadline := bytes.NewBuffer(start), time.Now().Add(4*x.timeout)
	for x.credit = 0; x.unread; {
		switch _, err := body.ReadFrom(io.LimitReader(x, stride/2)); {
		case err != nil:
			return nil, err
		case body.Len() > maxRequest:
			return nil, errTooLarge
		case x.unread && time.Now().After(deadline):
			return nil, errSlow
		}
	}
	return body.Bytes(), nil
}

// growBudget waits until the exchange holds at least size of the budgets.
func (s *Server) growBudget(x *exchange, size int64) error {
	if size <= max(x.held, stride) {
		return nil
	}
	ctx := x.request.Context()
	if !x.caller.patient {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, x.timeout)
		defer cancel()
	}
	if more := size - x.held; x.caller.tenant.bodies.Acquire(ctx, more) == nil {
		if s.bodies.Acquire(ctx, more) == nil {
			x.held = size
			return nil
		}
		x.caller.tenant.bodies.Release(more)
	}
	return busy("it holds as many large calls as it may")
}

func (s *Server) shrinkBudget(x *exchange, size int64) {
	if less := x.held - size; less > 0 {
		x.caller.tenant.bodies.Release(less)
		s.bodies.Release(less)
		x.held = size
	}
}

// resultSize finds the one argument by which a small call asks for a large
// result, in a REST body or an MCP message.
func resultSize(body []byte) int64 {
	var call struct {
		MaxBodyChars greatest
		Params       struct {
			Arguments struct{ MaxBodyChars greatest }
		}
	}
	_ = json.Unmarshal(body, &call) // the tool says what is wrong
	return int64(min(max(call.MaxBodyChars, call.Params.Arguments.MaxBodyChars)*utf8.UTFMax, maxRequest))
}

// greatest keeps the greatest of the numbers that a repeated key gives.
type greatest float64

func (g *greatest) UnmarshalJSON(text []byte) error {
	number, _ := strconv.ParseFloat(string(text), 64)
	*g = max(*g, greatest(number))
	return nil
}
