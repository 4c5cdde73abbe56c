package fetch

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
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

// parse returns the request, or an error that lists what is wrong with the arguments.
func (c *Client) parse(text json.RawMessage) (*request, error) {
	if len(text) > maxArguments {
		return nil, errors.New("the arguments are over 16 MiB")
	}
	args := arguments.Parse(text)
	if err := args.Err(); err != nil {
		return nil, err
	}
	req := &request{
		header:   http.Header{},
		method:   cmp.Or(strings.ToUpper(strings.TrimSpace(args.String("method"))), http.MethodGet),
		timeout:  cmp.Or(args.Milliseconds("timeoutMs"), defaultTimeout),
		maxChars: defaultMaxChars,
		follow:   args.Bool("followRedirects"),
		saveTo:   args.String("saveTo"),
	}
	if !args.Has("url") {
		args.Add("url is required")
	} else if url := args.String("url"); url != "" {
		var err error
		if req.target, err = parseTarget(nil, url); err != nil {
			args.Add("url: %v", err)
		}
	}
	if !slices.Contains(methods, req.method) {
		args.Add("method must be one of %s", strings.Join(methods, ", "))
	}
	req.parseHeaders(args)
	req.parseBody(args)
	req.parseAuth(args, c.secrets)

	// 0 asks for no body, unless it comes from a model that has filled in every number with 0.
	filledIn := string(args.Raw("timeoutMs")) == "0"
	if maxChars, given := args.Number("maxBodyChars"); maxChars < 0 {
		args.Add("maxBodyChars must not be negative")
	} else if maxChars > 0 || given && !filledIn {
		req.maxChars = int(min(maxChars, maxRead))
	}
	switch {
	case req.saveTo == "":
	case strings.TrimSpace(req.saveTo) == "":
		args.Add("saveTo must not be blank")
	case os.IsPathSeparator(req.saveTo[len(req.saveTo)-1]):
		args.Add("saveTo names a folder; add the file's name")
	}
	args.RejectUnknown()
	return req, args.Err()
}

func (req *request) parseHeaders(args *arguments.Object) {
	if headers := args.Object("headers"); headers != nil {
		for _, name := range headers.Names() {
			raw := headers.Raw(name)
			if raw == nil {
				continue
			}
			switch value, ok := headerValue(raw); {
			case !httpguts.ValidHeaderFieldName(name):
				args.Add("%.100q is not a valid header name", name)
			case !ok:
				args.Add("header %.100s must be a string", name)
			case !httpguts.ValidHeaderFieldValue(value):
				args.Add("header %.100s has a line break or another control character", name)
			default:
				req.header.Add(name, strings.Trim(value, " \t"))
			}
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

// headerValue takes numbers, booleans and lists of strings too, as dsh-http does.
func headerValue(raw json.RawMessage) (value string, ok bool) {
	switch raw[0] {
	case '"':
		err := json.Unmarshal(raw, &value)
		return value, err == nil
	case '[', '{':
		var list []string
		err := json.Unmarshal(raw, &list)
		return strings.Join(list, ","), err == nil
	}
	return string(raw), true
}

func (req *request) setDefault(name, value string) {
	if _, ok := req.header[name]; !ok {
		req.header.Set(name, value)
	}
}

func (req *request) parseBody(args *arguments.Object) {
	text, value := args.String("body"), args.Raw("json")
	// {} and [] count as absent like any empty argument, except where they can only be meant as the body.
	takesBody := req.method != http.MethodGet && req.method != http.MethodHead
	hasJSON := args.Has("json") || takesBody && text == "" && value != nil && string(value) != `""`
	switch {
	case text != "" && hasJSON:
		args.Add("body and json cannot both be given; keep one")
	case text != "":
		req.body = []byte(text)
		req.setDefault("Content-Type", "text/plain;charset=UTF-8")
	case hasJSON:
		var compact bytes.Buffer
		_ = json.Compact(&compact, value) // Its syntax has been checked.
		req.body = compact.Bytes()
		req.setDefault("Content-Type", "application/json")
	}
	if len(req.body) > 0 && (!args.Has("method") || req.method == http.MethodHead) {
		args.Add("a body needs a method that takes one, such as POST")
	}
}

func (req *request) parseAuth(args *arguments.Object, secrets map[string]Secret) {
	auth := args.Object("auth")
	if auth == nil || !slices.ContainsFunc(auth.Names(), auth.Has) {
		if u := req.target.parsed; u != nil && u.Username()+u.Password() != "" {
			req.setDefault("Authorization", basic(unescape(u.Username()), unescape(u.Password())))
		}
		return
	}
	switch strings.ToLower(auth.String("type")) {
	case "bearer":
		token := auth.String("token")
		if strings.TrimSpace(token) == "" || !httpguts.ValidHeaderFieldValue(token) {
			args.Add("auth.token is required, and must have no line break or other control character")
		}
		req.header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	case "basic":
		// Either may be empty, as where a service takes its key as the user's name.
		if auth.Raw("username") == nil || auth.Raw("password") == nil {
			args.Add("auth.username and auth.password are required")
		}
		req.header.Set("Authorization", basic(auth.String("username"), auth.String("password")))
	case "secret":
		req.secret = auth.String("name")
		if _, known := secrets[req.secret]; !known {
			names := strings.Join(slices.Sorted(maps.Keys(secrets)), ", ")
			args.Add("auth.name: there is no secret named %.100q (configured: %s)", req.secret, cmp.Or(names, "none"))
		}
		if req.header["Range"] != nil || req.header["Request-Range"] != nil {
			args.Add("a Range header cannot go with a secret, as a slice of an echo could not be masked")
		}
	default:
		args.Add("auth.type must be bearer, basic or secret")
	}
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}
