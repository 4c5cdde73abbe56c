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
	if holder := s.holderOf(x.request.Context(), subjectOf(x.parameter, body)); holder != "" {
		return s.options.Peers.relay(x, holder, body)
	}
	call := plugin.Call{Tool: x.parameter, Arguments: body}
	result, err := s.call(x.request.Context(), call)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, result.JSON)
}

// call makes a tool call for the caller in ctx, whichever route it came by.
func (s *Server) call(ctx context.Context, call plugin.Call) (*plugin.Result, error) {
	result, err := callerOf(ctx).tenant.session.Call(ctx, call)
	if err == nil && s.options.Peers != nil {
		s.joinReplicas(ctx, call, result)
	}
	return result, err
}
