package config

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
)

const minToken = 16

// Access is the part of a tenant's table that says who may call.
type Access struct {
	TokenFile string  `toml:"token_file"`
	TokenEnv  string  `toml:"token_env"`
	Tokens    []Token `toml:"tokens"`
	OIDC      *OIDC   `toml:"oidc"`
}

// A Token is an entry of a tenant's tokens.
type Token struct {
	Name   string `toml:"name"`
	SHA256 string `toml:"sha256"`
	// Expires is a date, or a date and a time.
	Expires any `toml:"expires"`
}

// OIDC is a tenant's oidc table. It accepts the issuer's tokens for the audience that have all of the claims.
type OIDC struct {
	Issuer   string         `toml:"issuer"`
	Audience string         `toml:"audience"`
	Claims   map[string]any `toml:"claims"`
}

// A Credential is one way to prove that one is a tenant: a token with that Hash, or one that OIDC accepts.
type Credential struct {
	Name string
	Hash [sha256.Size]byte
	OIDC *OIDC
	// Expires is zero for never.
	Expires time.Time
}

// Credentials returns each tenant's usable credentials, whatever else is wrong in the settings.
func (s *Settings) Credentials() map[string][]Credential {
	usable := map[string][]Credential{}
	for name, tenant := range s.Tenants {
		usable[name] = tenant.credentials(nil, &errorList{locate: func(key string) string { return key }})
	}
	return usable
}

// accessOnly returns settings with no more than the tenants' Access, from a config that is wrong elsewhere. It returns
// nil if even that part cannot be read.
func accessOnly(path string, text []byte) *Settings {
	var file struct{ Tenants map[string]Access }
	if toml.Unmarshal(text, &file) != nil {
		return nil
	}
	s := &Settings{File: path, Tenants: map[string]Tenant{}}
	for name, access := range file.Tenants {
		s.Tenants[name] = Tenant{Access: access}
	}
	s.makeAbsolute(filepath.Dir(path))
	return s
}

// credentials returns those that are valid, and adds an error to found for each other. env is what programs are given.
func (a Access) credentials(env []string, found *errorList) (valid []Credential) {
	keep := func(key string, credential Credential, err error) {
		if found.add(key, err); err == nil {
			valid = append(valid, credential)
		}
	}
	if a.TokenFile != "" || a.TokenEnv != "" {
		key := "token_file"
		if a.TokenFile == "" {
			key = "token_env"
		}
		token, err := a.readToken()
		keep(key, Credential{Name: key, Hash: sha256.Sum256([]byte(token))}, err)
	} else {
		found.addIf(len(a.Tokens) == 0 && a.OIDC == nil, "tokens", "is missing; "+
			"give tokens (glovebox token makes one), oidc, or exactly one of token_env and token_file")
	}
	for i, token := range a.Tokens {
		found.addIf(slices.ContainsFunc(a.Tokens[:i], func(other Token) bool { return other.Name == token.Name }),
			"tokens", "has the name %q twice; give each its own, so that the audit log tells them apart", token.Name)
		credential, err := token.credential()
		keep("tokens", credential, err)
	}
	if a.OIDC != nil {
		// The hash stands for the table, so that a reload can tell whether it has changed.
		hash := sha256.Sum256(fmt.Appendf(nil, "%#v", *a.OIDC))
		keep("oidc", Credential{Name: "oidc", Hash: hash, OIDC: a.OIDC}, a.OIDC.check())
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		isValue := func(c Credential) bool { return c.Hash == sha256.Sum256([]byte(value)) }
		found.addIf(slices.ContainsFunc(valid, isValue), "env", "%s would give its token to programs; drop it", name)
	}
	return valid
}

// readToken reads token_file or token_env. Its errors never quote the value.
func (a Access) readToken() (string, error) {
	token, err := readValue(a.TokenEnv, a.TokenFile, "token_env and token_file")
	source := cmp.Or(a.TokenFile, "$"+a.TokenEnv)
	switch {
	case err != nil:
		return "", fmt.Errorf("cannot be used: %w", err)
	case len(token) < minToken:
		return "", fmt.Errorf("%s is empty or under %d characters; make a token with glovebox token", source, minToken)
	case strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("%s has a space or a character that is not ASCII; keep the token alone in it", source)
	case strings.ContainsAny(token[len(token)-1:], "\"'`") && strings.Count(token, token[len(token)-1:]) > 1:
		return "", fmt.Errorf("%s has its value in quotes, which would be part of the token; remove them", source)
	}
	return token, nil
}

func (t Token) credential() (Credential, error) {
	hash, err := hex.DecodeString(strings.TrimSpace(t.SHA256))
	switch {
	case strings.TrimSpace(t.Name) == "" || len(t.Name) > 100:
		return Credential{}, fmt.Errorf("needs a name of up to 100 characters for each token, as name = %q", "runner")
	case err != nil || len(hash) != sha256.Size:
		return Credential{}, fmt.Errorf("%q needs a sha256 of 64 hex digits: the second line of glovebox token", t.Name)
	}
	credential := Credential{Name: t.Name, Hash: [sha256.Size]byte(hash)}
	switch expires := t.Expires.(type) {
	case nil:
	case time.Time:
		credential.Expires = expires
	case toml.LocalDateTime:
		credential.Expires = expires.AsTime(time.UTC)
	case toml.LocalDate:
		credential.Expires = expires.AsTime(time.UTC).AddDate(0, 0, 1) // The day itself is included.
	default:
		return Credential{}, fmt.Errorf("%q needs a date with no quotes, as expires = 2027-06-30", t.Name)
	}
	return credential, nil
}

func (o *OIDC) check() error {
	issuer, err := url.Parse(o.Issuer)
	switch {
	case err != nil || !SafeForKeys(issuer):
		return fmt.Errorf("needs an issuer that is an https URL, not %q", o.Issuer)
	case o.Audience == "":
		return fmt.Errorf("needs an audience, or a token meant for any service would do; add audience = %q", "glovebox")
	case len(o.Claims) == 0:
		return fmt.Errorf("needs claims, or anyone whom %s knows could call; "+
			`add one, as claims = {repository_id = "123456", ref = "refs/heads/main"}`, o.Issuer)
	}
	for name, value := range o.Claims {
		switch value.(type) {
		case string, bool, int64:
			if value != "" {
				continue
			}
		}
		return fmt.Errorf("needs one value for the claim %q: a string that is not empty, a whole number or true", name)
	}
	return nil
}

// SafeForKeys reports whether nobody on the network could alter what is fetched from location.
func SafeForKeys(location *url.URL) bool {
	address, _ := netip.ParseAddr(location.Hostname())
	local := address.IsLoopback() || location.Hostname() == "localhost"
	return location.Scheme == "https" && location.Host != "" || location.Scheme == "http" && local
}
