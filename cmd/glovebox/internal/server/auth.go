package server

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/plugin"
)

// A principal is the holder of one credential, with their rights. A reload makes each anew, and passes its context on.
type principal struct {
	config.Credential
	tenant            *tenant
	admin, allMetrics bool
	// valid ends when the credential is revoked or its tenant ends. All that was started with it ends too.
	valid  context.Context
	revoke context.CancelCauseFunc
}

// A caller is who sent a request. Its principal is nil unless it has been authenticated.
type caller struct {
	*principal
	origin plugin.Origin
	// claimed is the tenant whose token the caller showed, even if it has expired.
	claimed string
	// token is what the caller showed, for passing its request to another replica.
	token string
	// forwarded says that another replica has passed the request on.
	forwarded bool
	// patient callers wait where others would get 429.
	patient bool
	// since is when a patient caller first made this call.
	since time.Time
	// answered ends once the request has been answered, and bodySize is how much of the budgets its body holds.
	answered context.Context
	bodySize int64
	// arguments are those of an MCP call, which the SDK is not given.
	arguments json.RawMessage
}

type callerKey struct{}

// attach lets the handlers of a request, and those of the MCP SDK, know whom it serves.
func (c *caller) attach(ctx context.Context) context.Context {
	return context.WithValue(ctx, callerKey{}, c)
}

func callerOf(ctx context.Context) *caller {
	c, _ := ctx.Value(callerKey{}).(*caller)
	return c
}

func (s *Server) newCaller(r *http.Request) *caller {
	client, _ := parseAddress(r.RemoteAddr)
	if s.options.BehindProxy {
		// The last entry is our proxy's own word. The client could have written those before it.
		chain := strings.Split(strings.Join(r.Header.Values("X-Forwarded-For"), ","), ",")
		if forwarded, ok := parseAddress(strings.TrimSpace(chain[len(chain)-1])); ok {
			client = forwarded
		}
	}
	forwarded := s.options.Peers != nil && r.Header.Get(forwardedHeader) != ""
	return &caller{origin: plugin.Origin{ID: rand.Text(), Client: client}, forwarded: forwarded}
}

// parseAddress returns the IP address in text, which may have a port.
func parseAddress(text string) (string, bool) {
	address, err := netip.ParseAddr(text)
	if withPort, portErr := netip.ParseAddrPort(text); portErr == nil {
		address, err = withPort.Addr(), nil
	}
	return address.Unmap().WithZone("").String(), err == nil
}

var errUnknownToken = unauthorized.Errorf(
	"the token is missing, wrong or revoked; send a tenant's as Authorization: Bearer TOKEN")

// tokenOf returns the token that a request shows, or "".
func tokenOf(r *http.Request, to route) string {
	if _, password, basic := r.BasicAuth(); basic && to.access == fusion {
		return password
	}
	words := strings.Fields(r.Header.Get("Authorization"))
	if len(words) == 2 && strings.EqualFold(words[0], "Bearer") {
		return words[1]
	}
	return ""
}

// authenticate gives the caller its principal.
func (s *Server) authenticate(x *exchange, token string) error {
	if token == "" {
		return errUnknownToken
	}
	x.caller.token = token
	team := s.team.Load()
	// How long a look-up by hash takes tells nothing of any token.
	found := team.tokens[sha256.Sum256([]byte(token))]
	if found == nil {
		var err error
		x.caller.principal, x.caller.origin.Token, err = team.identify(x.request.Context(), token)
		return err
	}
	x.caller.origin.Token, x.caller.claimed = found.Name, found.tenant.name
	if !found.Expires.IsZero() && time.Now().After(found.Expires) {
		return unauthorized.Errorf("the token has expired; ask the server's operator for a new one")
	}
	x.caller.principal = found
	return nil
}
