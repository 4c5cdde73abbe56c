package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin"
)

const (
	// keyTTL is how long a key that its issuer has withdrawn may still be trusted, while the issuer is up.
	keyTTL            = 10 * time.Minute
	issuerTimeout     = 5 * time.Second
	maxIssuerDocument = 1 << 20
)

var errIssuerDown = plugin.Unavailable.Errorf("the token's issuer cannot be reached; try again shortly")

// An issuer verifies one OpenID provider's tokens. It fetches nothing until it is shown one.
type issuer struct {
	url         string
	ca          []byte
	issuerCache *issuerCache
	discovery   singleflight.Group

	mu         sync.Mutex
	verifier   *oidc.IDTokenVerifier
	discovered time.Time
}

func newIssuer(url string, ca []byte) *issuer {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute}
	if roots, err := x509.SystemCertPool(); err == nil && roots.AppendCertsFromPEM(ca) {
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &issuer{url: url, ca: ca, issuerCache: &issuerCache{next: transport, pace: rate.NewLimiter(1, 10)}}
}

// identify returns the one principal that accepts an OIDC token, and a name for the token in the audit log.
func (r *roster) identify(ctx context.Context, token string) (*principal, string, error) {
	// What the token says is believed only once verified. Before that, it only chooses among the operator's issuers.
	claims := claimsOf(token)
	url, _ := claims["iss"].(string)
	from := r.issuers[url]
	if from == nil {
		return nil, "", errUnknownToken
	}
	verifier, err := from.currentVerifier()
	if err != nil {
		return nil, "", errIssuerDown
	}
	verified, err := verifier.Verify(ctx, token)
	if _, expired := errors.AsType[*oidc.TokenExpiredError](err); expired {
		return nil, "", unauthorized.Errorf("the token has expired; get a new one from its issuer")
	} else if err != nil && from.issuerCache.down.Load() {
		return nil, "", errIssuerDown // The token may be signed with a key that could not be fetched.
	} else if err != nil {
		return nil, "", errUnknownToken
	}
	name := "oidc:" + inert.LineOf(verified.Subject, 200)
	var matching []*principal
	for _, p := range r.identities[url] {
		if slices.Contains(verified.Audience, p.OIDC.Audience) && hasClaims(claims, p.OIDC.Claims) {
			matching = append(matching, p)
		}
	}
	switch len(matching) {
	case 0:
		return nil, name, unauthorized.Errorf("the token's audience and claims match no tenant")
	case 1:
		return matching[0], name, nil
	}
	slog.Warn("a token was refused because it matches two tenants; narrow their claims",
		"one", matching[0].tenant.name, "other", matching[1].tenant.name)
	return nil, name, unauthorized.Errorf("the token matches two tenants; the operator must narrow their claims")
}

// claimsOf decodes the payload of a JSON Web Token, or returns nil.
func claimsOf(token string) (claims map[string]any) {
	if parts := strings.Split(token, "."); len(parts) == 3 {
		decoder := json.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(parts[1])))
		decoder.UseNumber()
		_ = decoder.Decode(&claims)
	}
	return claims
}

// hasClaims compares values as text, since issuers differ on whether an id is a number. A list may hold the value.
func hasClaims(claims, wanted map[string]any) bool {
	for name, want := range wanted {
		values, isList := claims[name].([]any)
		if !isList {
			values = []any{claims[name]}
		}
		isWanted := func(value any) bool { return value != nil && fmt.Sprint(value) == fmt.Sprint(want) }
		if !slices.ContainsFunc(values, isWanted) {
			return false
		}
	}
	return true
}

// currentVerifier starts afresh from time to time. A verifier learns new keys by itself, but forgets none till then.
func (i *issuer) currentVerifier() (*oidc.IDTokenVerifier, error) {
	i.mu.Lock()
	verifier, fresh := i.verifier, time.Since(i.discovered) < keyTTL
	i.mu.Unlock()
	if fresh {
		return verifier, nil
	}
	result, err, _ := i.discovery.Do("", func() (any, error) {
		client := &http.Client{Transport: i.issuerCache}
		provider, err := oidc.NewProvider(oidc.ClientContext(context.Background(), client), i.url)
		if err != nil {
			slog.Warn("an OIDC issuer cannot be used", "issuer", i.url, "error", inert.Line(err.Error()))
			return nil, err
		}
		i.mu.Lock()
		defer i.mu.Unlock()
		// Each tenant has its own audience, which identify checks.
		i.verifier, i.discovered = provider.Verifier(&oidc.Config{SkipClientIDCheck: true}), time.Now()
		return i.verifier, nil
	})
	verifier, _ = result.(*oidc.IDTokenVerifier)
	return verifier, err
}

// An issuerCache fetches an issuer's description and keys. Anyone can cause a fetch, with a token that names a new
// key, so they are paced. While the issuer is down, it gives the last good copy.
type issuerCache struct {
	next http.RoundTripper
	pace *rate.Limiter
	good sync.Map    // of bodies, by URL
	down atomic.Bool // whether the last fetch failed
}

func (c *issuerCache) RoundTrip(r *http.Request) (*http.Response, error) {
	body, err := c.fetch(r)
	if err == nil {
		c.good.Store(r.URL.String(), body)
	} else if last, ok := c.good.Load(r.URL.String()); ok {
		body = last.([]byte)
	} else {
		return nil, err
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, nil
}

func (c *issuerCache) fetch(r *http.Request) (body []byte, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), issuerTimeout)
	defer cancel()
	if err := c.pace.Wait(ctx); err != nil {
		return nil, err
	}
	defer func() {
		if wasDown := c.down.Swap(err != nil); err != nil && !wasDown {
			slog.Warn("an OIDC issuer does not answer, so only keys that are already known can be used",
				"url", inert.Line(r.URL.String()), "error", inert.Line(err.Error()))
		}
	}()
	client := http.Client{Transport: httpsOnly{c.next}}
	response, err := client.Do(r.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxIssuerDocument))
	if err == nil && (response.StatusCode != http.StatusOK || !json.Valid(body)) {
		err = fmt.Errorf("the answer has the status %d, or is not JSON of under 1 MiB", response.StatusCode)
	}
	return body, err
}

// httpsOnly keeps a description or a redirect from leading to keys that anyone on the way could replace.
type httpsOnly struct{ next http.RoundTripper }

func (o httpsOnly) RoundTrip(r *http.Request) (*http.Response, error) {
	if !config.SafeForKeys(r.URL) {
		return nil, errors.New("keys are fetched over https only")
	}
	return o.next.RoundTrip(r)
}
