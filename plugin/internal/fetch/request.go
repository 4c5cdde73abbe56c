package fetch

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/glovebox-sh/glovebox/plugin/internal/arguments"
)

const (
	defaultTimeout  = 10 * time.Second
	defaultMaxChars = 4000
)

var methods = []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}

// managedHeaders are dropped from a call. The URL alone chooses the host, and the connection is ours to manage.
var managedHeaders = []string{
	"Host", "Content-Length", "Transfer-Encoding", "Connection", "Keep-Alive", "Upgrade", "Te", "Trailer", "Expect",
	"Proxy-Authorization", "Proxy-Connection",
}

// A request is what a call asks for, once its arguments have been checked.
type request struct {
	target   target
	method   string
	header   http.Header
	body     []byte
	secret   string
	timeout  time.Duration
	maxChars int
	follow   bool
	saveTo   string
	// jar holds the cookies that its redirects have set.
	jar *cookiejar.Jar
}

// parse returns the request, and adds what is wrong with it to faults.
func (c *Client) parse(args Args, faults *arguments.Faults) *request {
	req := &request{
		header:   http.Header{},
		method:   cmp.Or(strings.ToUpper(strings.TrimSpace(args.Method)), http.MethodGet),
		timeout:  defaultTimeout,
		maxChars: args.bodyChars(),
		follow:   args.FollowRedirects,
		saveTo:   args.SaveTo,
	}
	if args.Timeout != nil {
		req.timeout = cmp.Or(*args.Timeout, defaultTimeout)
	}
	var err error
	if args.URL == "" && !faults.Explains("url") {
		faults.Add("url is required")
	} else if req.target, err = parseTarget(nil, args.URL); err != nil && args.URL != "" {
		faults.Add("url: %v", err)
	}
	if !slices.Contains(methods, req.method) {
		faults.Add("method must be one of %s", strings.Join(methods, ", "))
	}
	req.parseHeaders(args.Headers, faults)
	req.parseBody(args, faults)
	req.parseAuth(args.Auth, c.secrets, faults)
	if req.maxChars < 0 {
		faults.Add("maxBodyChars must not be negative")
	}
	switch {
	case req.saveTo == "":
	case strings.TrimSpace(req.saveTo) == "":
		faults.Add("saveTo must not be blank")
	case os.IsPathSeparator(req.saveTo[len(req.saveTo)-1]):
		faults.Add("saveTo names a folder; add the file's name")
	}
	return req
}

func (req *request) parseHeaders(headers map[string]HeaderValue, faults *arguments.Faults) {
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		switch value := string(headers[name]); {
		case !httpguts.ValidHeaderFieldName(name):
			faults.Add("%.100q is not a valid header name", name)
		case !httpguts.ValidHeaderFieldValue(value):
			faults.Add("header %.100s has a line break or another control character", name)
		default:
			req.header.Add(name, strings.Trim(value, " \t"))
		}
	}
	for _, name := range managedHeaders {
		req.header.Del(name)
	}
	// We ask only for codings that we can undo, since nothing else could be shown or masked.
	if req.header.Get("Range") != "" || strings.EqualFold(req.header.Get("Accept-Encoding"), "identity") {
		req.header.Set("Accept-Encoding", "identity")
	} else {
		req.header.Set("Accept-Encoding", "gzip, deflate")
	}
	req.setDefault("Accept", "*/*")
	req.setDefault("User-Agent", "glovebox")
}

func (req *request) setDefault(name, value string) {
	if _, ok := req.header[name]; !ok {
		req.header.Set(name, value)
	}
}

func (req *request) parseBody(args Args, faults *arguments.Faults) {
	text, value := args.Body, args.JSON.RawMessage
	// {} and [] count as absent like any empty argument, except where they can only be meant as the body.
	takesBody := req.method != http.MethodGet && req.method != http.MethodHead
	isCollection := len(value) > 0 && (value[0] == '{' || value[0] == '[')
	hasJSON := !arguments.Empty(value) || takesBody && text == "" && isCollection
	switch {
	case text != "" && hasJSON:
		faults.Add("body and json cannot both be given; keep one")
	case text != "":
		req.body = []byte(text)
		req.setDefault("Content-Type", "text/plain;charset=UTF-8")
	case hasJSON:
		var compact bytes.Buffer
		if err := json.Compact(&compact, value); err != nil {
			faults.Add("json is not JSON: %v", err)
		}
		req.body = compact.Bytes()
		req.setDefault("Content-Type", "application/json")
	}
	if len(req.body) > 0 && (args.Method == "" || req.method == http.MethodHead) {
		faults.Add("a body needs a method that takes one, such as POST")
	}
}

func (req *request) parseAuth(auth Auth, secrets map[string]Secret, faults *arguments.Faults) {
	username, password := *cmp.Or(auth.Username, new("")), *cmp.Or(auth.Password, new(""))
	if auth.Type+auth.Token+auth.Name+username+password == "" {
		if u := req.target.parsed; u != nil && u.Username()+u.Password() != "" {
			req.setDefault("Authorization", basic(unescape(u.Username()), unescape(u.Password())))
		}
		return
	}
	switch strings.ToLower(auth.Type) {
	case "bearer":
		token := auth.Token
		if strings.TrimSpace(token) == "" || !httpguts.ValidHeaderFieldValue(token) {
			faults.Add("auth.token is required, and must have no line break or other control character")
		}
		req.header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	case "basic":
		// Either may be empty, as where a service takes its key as the user's name.
		if auth.Username == nil || auth.Password == nil {
			faults.Add("auth.username and auth.password are required")
		}
		req.header.Set("Authorization", basic(username, password))
	case "secret":
		req.secret = auth.Name
		if _, known := secrets[req.secret]; !known {
			names := strings.Join(slices.Sorted(maps.Keys(secrets)), ", ")
			faults.Add("auth.name: there is no secret named %.100q (configured: %s)", req.secret, cmp.Or(names, "none"))
		}
		if req.header["Range"] != nil || req.header["Request-Range"] != nil {
			faults.Add("a Range header cannot go with a secret, as a slice of an echo could not be masked")
		}
	default:
		faults.Add("auth.type must be bearer, basic or secret")
	}
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}
