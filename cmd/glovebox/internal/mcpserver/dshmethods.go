package mcpserver

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

// A dshQuestion and a dshAnswer serve every method that the DSH plugin has beyond MCP's.
type (
	dshQuestion struct {
		mcp.ParamsBase
		Paths   []string `json:"paths"`
		Writing bool     `json:"writing"`
	}
	dshAnswer struct {
		mcp.ResultBase
		// Refusals has for each path why it may not be opened, or "".
		Refusals []string `json:"refusals,omitempty"`
	}
)

// addDSHMethods adds those methods. maxMode is the ceiling if the operator named one.
func addDSHMethods(srv *mcp.Server, session *plugin.Session, maxMode policy.Mode) {
	add := func(name string, answer func(from *plugin.Scope, question *dshQuestion) (refusals []string, err error)) {
		handler := func(_ context.Context, _ *mcp.ServerSession, question *dshQuestion) (*dshAnswer, error) {
			if question == nil {
				question = &dshQuestion{}
			}
			from, err := scopeOf(question.Meta)
			if err != nil {
				return nil, err
			}
			refusals, err := answer(&from.Scope, question)
			return &dshAnswer{Refusals: refusals}, err
		}
		_ = mcp.AddReceivingCustomMethod(srv, name, handler) // This fails only for a name that MCP has taken.
	}

	// A session has begun, so its first program can find a sandbox waiting.
	add("glovebox/warm", func(from *plugin.Scope, _ *dshQuestion) ([]string, error) {
		session.Warm(from)
		return nil, nil
	})
	// One of DSH's file tools is about to open these paths, or has found them.
	add("glovebox/open", func(from *plugin.Scope, question *dshQuestion) ([]string, error) {
		return session.Refusals(from, question.Paths, question.Writing)
	})
	// DSH is about to run a command on the host. That is between it and its user, unless the operator set a ceiling.
	add("glovebox/unconfined", func(*plugin.Scope, *dshQuestion) ([]string, error) {
		if maxMode != "" && maxMode != policy.DangerFullAccess {
			return nil, fmt.Errorf("danger-full-access is above glovebox's max_mode, %s, so nothing was run; "+
				"use a narrower mode", maxMode)
		}
		return nil, nil
	})
}
