package fetch

import (
	"net/http"
	"net/http/cookiejar"
	"slices"

	"golang.org/x/net/publicsuffix"
)

// keepCookies stores those that a redirect sets, for the rest of this call alone.
func (c *Client) keepCookies(req *request, resp *http.Response) {
	if req.jar == nil {
		req.jar, _ = cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List}) // It cannot fail.
	}
	// A cookie can be for a whole domain, which is more than a secret is bound to.
	holdsSecret := func(cookie *http.Cookie) bool { return c.Mask(cookie.Raw) != cookie.Raw }
	req.jar.SetCookies(req.target.url, slices.DeleteFunc(resp.Cookies(), holdsSecret))
}

// addCookies adds the kept cookies that are for outgoing's URL, each in place of any that the caller gave its name.
func addCookies(outgoing *http.Request, jar *cookiejar.Jar) {
	kept := jar.Cookies(outgoing.URL)
	if len(kept) == 0 {
		return
	}
	given := slices.DeleteFunc(outgoing.Cookies(), func(old *http.Cookie) bool {
		return slices.ContainsFunc(kept, func(cookie *http.Cookie) bool { return cookie.Name == old.Name })
	})
	outgoing.Header = outgoing.Header.Clone()
	outgoing.Header.Del("Cookie")
	for _, cookie := range slices.Concat(given, kept) {
		outgoing.AddCookie(cookie)
	}
}
