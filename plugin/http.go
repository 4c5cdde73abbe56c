package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/fetch"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
	"github.com/glovebox-sh/glovebox/policy"
)

var httpTool = tool{
	name:     "http_request",
	describe: describeHTTP,
	results:  []any{fetch.Result{}},
	handle:   handlerFor((*invocation).httpRequest),
}

// The arguments of http_request, and their parts.
type (
	HTTPArgs    = fetch.Args
	HTTPAuth    = fetch.Auth
	HeaderValue = fetch.HeaderValue
)

// HTTP sends one request. Whatever is wrong with it, its arguments included, is told in the result.
func (s *Session) HTTP(ctx context.Context, from Caller, args HTTPArgs) (*Answer[*HTTPResult], error) {
	return do[*HTTPResult](ctx, s, from, "http_request", &args)
}

func describeHTTP(s describer) Tool {
	text := "Send one HTTP request, as curl would, and return its status, headers and body. " +
		"Any response, 404 included, is ok:true. "
	if network := s.config.Policy.Network; network.Closed() {
		text += "No host is allowed in this configuration."
	} else {
		text += "It can reach " + describeNetwork(network) + "."
	}
	text += " Your running programs are at localhost:PORT, with no rule."
	for _, name := range slices.Sorted(maps.Keys(s.config.Secrets)) {
		hosts := ruleList(s.config.Secrets[name].Hosts)
		text += fmt.Sprintf(` auth {type:"secret", name:%q} authenticates to %s.`, name, hosts)
		if s.config.Secrets[name].Programs {
			text += " Programs get it added to their requests for http:// (not https://) there."
		}
	}
	return Tool{Description: text, OpenWorld: true}
}

func (c *invocation) httpRequest(ctx context.Context, args HTTPArgs) (*Result, error) {
	mode, _, err := c.session.mode(c.Scope)
	if err != nil {
		return nil, err
	}
	c.record.Update(func(line *audit.Line) { line.Mode = mode })
	if err := c.record.Start(); err != nil {
		return nil, err
	}
	ctx = c.session.sandboxes.WithRuns(ctx, func() (workspace.View, error) { return c.session.view(c.Scope, mode) })
	response := c.session.web.Do(ctx, args, c.faults, fetch.Options{
		Observe: c.record.AddDecision,
		Create:  func(path string) (fetch.File, error) { return c.createDownload(ctx, mode, path) },
	})
	if response.OK {
		c.record.End(audit.Outcome{Status: "ok", HTTPStatus: response.Status})
	} else {
		c.record.End(audit.Outcome{Status: "error", Code: response.Error.Code})
	}
	return newResult(response, response.Text(), response.Markers()...), nil
}

// createDownload opens the file that saveTo names. Only such a request pays for a look at the disk.
func (c *invocation) createDownload(ctx context.Context, mode policy.Mode, path string) (fetch.File, error) {
	view, err := c.session.view(c.Scope, mode)
	if err != nil {
		return nil, err
	}
	file, err := c.session.changes.Begin(view, c.header(newRunID(), inert.Line(path))).Save(ctx, path, c.record)
	if err != nil {
		return nil, err
	}
	return file, nil
}
