package server

import (
	"context"
	"net/http"

	"github.com/glovebox-sh/glovebox/plugin"
)

func (s *Server) callTool(x *exchange) error {
	body, err := s.readBody(x)
	if err != nil {
		return err
	}
	if holder := s.replicaFor(x.request.Context(), routingKey(x.parameter, body)); holder != "" {
		return s.options.Peers.relay(x, holder, body)
	}
	result, err := s.call(x.request.Context(), plugin.Call{Tool: x.parameter, Arguments: body})
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, result.JSON)
}

// call makes a tool call for the caller in ctx, whichever route it came by.
func (s *Server) call(ctx context.Context, sent plugin.Call) (*plugin.Result, error) {
	c, call := callerOf(ctx), plugin.Decode(sent.Tool, sent.Arguments)
	// This is the one way in which a small call asks for a large result.
	if args, ok := call.Args.(*plugin.HTTPArgs); ok {
		if err := s.reserve(ctx, c, min(args.BodyBytes(), maxRequest)-c.bodySize); err != nil {
			return nil, err
		}
	}
	result, err := c.tenant.session.Do(ctx, s.onBehalfOf(c, sent.Caller), call)
	if err == nil {
		s.addPeersJobs(ctx, result)
	}
	return result, err
}

// onBehalfOf has a call logged as c's, and its programs wait in c's lane of the queue.
func (s *Server) onBehalfOf(c *caller, from plugin.Caller) plugin.Caller {
	from.Origin = c.origin
	from.Admit = func(ctx context.Context, asked plugin.Admission) (func(), error) { return s.admit(ctx, c, asked) }
	return from
}
