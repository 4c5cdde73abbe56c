package fetch

import (
	"errors"
	"net/url"
	"strings"

	whatwg "github.com/nlnwa/whatwg-url/url"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
	"github.com/glovebox-sh/glovebox/policy"
)

// A target is a URL, read as a browser reads it.
type target struct {
	parsed   *whatwg.Url
	url      *url.URL // with no credentials or fragment
	endpoint policy.Endpoint
}

// parseTarget reads text, relative to base unless that is nil. Its errors do
// not quote the URL, which may hold a credential.
func parseTarget(base *whatwg.Url, text string) (t target, err error) {
	if len(text) > maxURL {
		return t, errors.New("the URL is over 64 KiB")
	}
	if base == nil {
		t.parsed, err = whatwg.Parse(text)
	} else {
		t.parsed, err = base.Parse(text)
	}
	if err != nil {
		return target{}, errors.New("the URL must start with http:// or https:// and have a valid host and port")
	}
	path := escapeStrays(t.parsed.Pathname())
	t.url = &url.URL{
		Scheme: t.parsed.Scheme(), Host: t.parsed.Host(),
		Path: unescape(path), RawPath: path, RawQuery: t.parsed.Query(),
	}
	t.endpoint, err = gate.Endpoint(t.url)
	return t, err
}

func (t target) sameOrigin(other target) bool {
	return t.url.Scheme == other.url.Scheme && t.endpoint == other.endpoint
}

// escapeStrays escapes what a browser leaves in a path and net/url will not.
// Otherwise net/url would encode the path afresh, and turn %2F into a slash.
func escapeStrays(path string) string {
	parts := strings.Split(path, "%")
	for i := 1; i < len(parts); i++ {
		if len(parts[i]) < 2 || strings.Trim(parts[i][:2], "0123456789abcdefABCDEF") != "" {
			parts[i] = "25" + parts[i]
		}
	}
	return strings.NewReplacer("|", "%7C", "^", "%5E").Replace(strings.Join(parts, "%"))
}

func unescape(text string) string {
	plain, _ := url.PathUnescape(escapeStrays(text)) // no bad escape is left
	return plain
}
