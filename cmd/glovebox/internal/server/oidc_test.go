package server_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/config"
	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/server"
)

// A provider is an OpenID provider on loopback, with one key at a time.
type provider struct {
	url  string
	key  atomic.Pointer[ed25519.PrivateKey]
	down atomic.Bool
}

func newProvider(t *testing.T) *provider {
	p := &provider{}
	p.rotate()
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		// One document serves as the description and as the keys.
		key := object{"kty": "OKP", "crv": "Ed25519", "kid": p.keyID(), "x": p.keyID()}
		_, _ = io.WriteString(w, encode(object{
			"issuer": p.url, "jwks_uri": p.url + "/keys", "keys": []object{key},
			"id_token_signing_alg_values_supported": []string{"EdDSA"},
		}))
	}))
	t.Cleanup(web.Close)
	p.url = web.URL
	return p
}

func (p *provider) rotate() {
	_, key, _ := ed25519.GenerateKey(nil)
	p.key.Store(&key)
}

func (p *provider) keyID() string { return inBase64(p.key.Load().Public().(ed25519.PublicKey)) }

func inBase64[T ~string | ~[]byte](data T) string {
	return base64.RawURLEncoding.EncodeToString([]byte(data))
}

// sign returns a token that is good for the repository acme/app, but for changes.
func (p *provider) sign(changes object) string {
	claims := object{
		"iss": p.url, "aud": "glovebox", "sub": "job", "exp": time.Now().Add(time.Hour).Unix(),
		"repository": "acme/app", "owner_id": 12345678901,
	}
	maps.Copy(claims, changes)
	text := inBase64(encode(object{"alg": "EdDSA", "kid": p.keyID()})) + "." + inBase64(encode(claims))
	return text + "." + inBase64(ed25519.Sign(*p.key.Load(), []byte(text)))
}

func TestOIDC(t *testing.T) {
	s, p, stranger := newSite(t), newProvider(t), newProvider(t)
	var team server.Team
	for name, claims := range map[string]object{
		"app": {"repository": "acme/app", "owner_id": "12345678901"}, "ops": {"groups": "ops"},
	} {
		m := s.member(name)
		m.Credentials[0].OIDC = &config.OIDC{Issuer: p.url, Audience: "glovebox", Claims: claims}
		team.Tenants = append(team.Tenants, m)
		s.write(name+"/whose", name)
	}
	s.must(s.embed(time.Minute).Apply(team))
	show := func(token string) answer {
		r := s.request("", "GET", "/v1/files/whose", nil)
		r.Header.Set("Authorization", "Bearer "+token)
		return s.do(r)
	}

	p.down.Store(true)
	expect(t, show(p.sign(nil)), 503, "cannot be reached")
	p.down.Store(false)
	good := p.sign(nil)
	expect(t, show(good), 200, "app")
	expect(t, show(p.sign(object{"repository": "other", "groups": []string{"dev", "ops"}})), 200, "ops")
	expect(t, show(p.sign(object{"groups": "ops"})), 401, "matches two tenants")
	expect(t, show(p.sign(object{"exp": 1})), 401, "has expired")
	payload := strings.Split(good, ".")[1]
	for _, token := range []string{
		p.sign(object{"aud": "other"}), p.sign(object{"repository": "acme/app2"}), p.sign(object{"owner_id": nil}),
		p.sign(object{"exp": nil}), p.sign(object{"nbf": time.Now().Add(time.Hour).Unix()}),
		stranger.sign(nil), stranger.sign(object{"iss": p.url}), inBase64(`{"alg":"none"}`) + "." + payload + ".",
		tokenOf("app"),
	} {
		expect(t, show(token), 401)
	}

	p.rotate()
	expect(t, show(p.sign(nil)), 200, "app")
	expect(t, show(good), 401)
	p.down.Store(true)
	expect(t, show(p.sign(nil)), 200, "app")
	p.rotate()
	expect(t, show(p.sign(nil)), 503, "cannot be reached")
	p.down.Store(false)
	expect(t, show(p.sign(nil)), 200, "app")
}
