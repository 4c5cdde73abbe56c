package packages

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

const (
	pypi      = "https://pypi.org/simple/"
	oldPyPI   = "https://pypi.python.org/simple/"
	pypiFiles = "files.pythonhosted.org:443"
)

// An Index is a package index that speaks the simple repository API.
type Index struct {
	url  *url.URL // without user
	user *url.Userinfo
	host policy.Endpoint
}

// ParseIndex reads an index's URL; an empty one means PyPI. Its errors do not
// quote the URL, any part of which may be a credential.
func ParseIndex(text string) (Index, error) {
	bad := errors.New("give an http:// or https:// URL such as https://pypi.org/simple/, " +
		"and percent-encode any password")
	u, err := url.Parse(cmp.Or(strings.TrimSpace(text), pypi))
	// An @ after the host means that part of a password was taken for the host.
	if err != nil || strings.Contains(u.RawQuery+u.Fragment, "@") ||
		u.User == nil && u.Port() != "" && strings.Contains(u.Path, "@") {
		return Index{}, bad
	}
	index := Index{url: u, user: u.User}
	if index.host, err = gate.Endpoint(u); err != nil {
		return Index{}, bad
	}
	u.User, u.Fragment = nil, ""
	index.url = u.JoinPath("/")
	return index, nil
}

// String returns the index's host and port, which are safe to show.
func (i Index) String() string { return i.host.String() }

// Identity tells indexes apart, whatever the password. It is not safe to show.
func (i Index) Identity() string { return i.url.String() }

// Serves reports whether a file that names this address means the packages that the index has. That is so for the
// index itself, and for PyPI, in whose place the operator has put it.
func (i Index) Serves(address string) bool {
	named, err := ParseIndex(address)
	return err == nil && slices.Contains([]string{i.Identity(), pypi, oldPyPI}, named.Identity())
}

// Network returns the rules for fetching from the index. Only the index chooses
// what is fetched, so its files may be wherever http_request could get them.
func (i Index) Network(operator policy.Network) policy.Network {
	hosts := []string{i.String()}
	if i.Identity() == pypi {
		hosts = append(hosts, pypiFiles)
		operator.Allow, operator.Public = nil, policy.PublicNone
	}
	for _, host := range hosts {
		if rule, err := policy.ParseRule(host); err == nil {
			operator.Allow = slices.Concat([]policy.Rule{rule}, operator.Allow)
		}
	}
	return operator
}

// authorize adds a link's own credentials or, for the index itself, the index's.
func (i Index) authorize(req *http.Request) {
	user := req.URL.User
	if to, err := gate.Endpoint(req.URL); err == nil && user == nil && to == i.host && req.URL.Scheme == i.url.Scheme {
		user = i.user
	}
	if user != nil {
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
}
