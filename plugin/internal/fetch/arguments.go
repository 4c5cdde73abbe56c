package fetch

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"
)

// A call is one request's validated arguments.
type call struct {
	target   target
	method   string
	header   http.Header
	body     []byte
	secret   string
	timeout  time.Duration
	maxChars int
	follow   bool
	saveTo   string
}

// An object hands out the members of a JSON object and collects their faults.
type object struct {
	prefix  string
	members map[string]json.RawMessage
	known   []string
	faults  *[]string
}

func (o *object) fault(format string, args ...any) {
	*o.faults = append(*o.faults, fmt.Sprintf(format, args...))
}

// get reports whether the member is there, and of the right type. Null counts
// as absent, since some models send it for every argument that they skip.
func (o *object) get(name, kind string, into any) bool {
	o.known = append(o.known, name)
	if !o.has(name) {
		return false
	}
	if json.Unmarshal(o.members[name], into) != nil {
		o.fault("%s%s must be %s", o.prefix, name, kind)
		return false
	}
	return true
}

func (o *object) has(name string) bool {
	return o.members[name] != nil && string(o.members[name]) != "null"
}

func (o *object) need(name string) (value string, ok bool) {
	if !o.has(name) {
		o.fault("%s%s is required", o.prefix, name)
	}
	ok = o.get(name, "a string", &value)
	return value, ok
}

func (o *object) rejectUnknown() {
	for _, name := range slices.Sorted(maps.Keys(o.members)) {
		if !slices.Contains(o.known, name) {
			o.fault("unknown argument %q (known: %s)", o.prefix+name, strings.Join(o.known, ", "))
		}
	}
}

// parse returns the call, or everything that is wrong with it.
func (c *Client) parse(arguments json.RawMessage) (*call, []string) {
	var faults []string
	args := &object{faults: &faults}
	if len(arguments) > maxArguments {
		return nil, []string{"the arguments are over 16 MiB"}
	}
	if len(bytes.TrimSpace(arguments)) > 0 && json.Unmarshal(arguments, &args.members) != nil {
		return nil, []string{`the arguments must be a JSON object, such as {"url": "https://example.com/"}`}
	}
	k := &call{header: http.Header{}}
	if text, ok := args.need("url"); ok {
		var err error
		if k.target, err = parseTarget(nil, text); err != nil {
			args.fault("url: %v", err)
		}
	}
	args.get("method", "a string", &k.method)
	k.method = cmp.Or(strings.ToUpper(strings.TrimSpace(k.method)), http.MethodGet)
	if methods := []string{"GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}; !slices.Contains(methods, k.method) {
		args.fault("method must be one of %s", strings.Join(methods, ", "))
	}
	k.parseHeaders(args)
	k.parseBody(args)
	k.parseAuth(args, c.secrets)

	timeoutMs, maxChars := 10_000.0, 4000.0
	if args.get("timeoutMs", "a number", &timeoutMs) && timeoutMs <= 0 {
		args.fault("timeoutMs must be positive")
	}
	if args.get("maxBodyChars", "a number", &maxChars) && maxChars < 0 {
		args.fault("maxBodyChars must not be negative")
	}
	k.timeout = time.Duration(min(math.Ceil(timeoutMs), math.MaxInt32)) * time.Millisecond
	k.maxChars = int(min(maxChars, maxRead))
	args.get("followRedirects", "true or false", &k.follow)
	switch args.get("saveTo", "a string", &k.saveTo); {
	case k.saveTo == "": // as some models send for an argument that they skip
	case strings.TrimSpace(k.saveTo) == "":
		args.fault("saveTo must not be blank")
	case os.IsPathSeparator(k.saveTo[len(k.saveTo)-1]):
		args.fault("saveTo names a folder; add the file's name")
	}
	args.rejectUnknown()
	return k, faults
}

func (k *call) parseHeaders(args *object) {
	var headers map[string]json.RawMessage
	args.get("headers", "an object of names and strings", &headers)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		switch value, ok := headerValue(headers[name]); {
		case !httpguts.ValidHeaderFieldName(name):
			args.fault("%q is not a valid header name", name)
		case !ok:
			args.fault("header %s must be a string", name)
		case !httpguts.ValidHeaderFieldValue(value):
			args.fault("header %s has a line break or another control character", name)
		case string(headers[name]) != "null":
			k.header.Add(name, strings.Trim(value, " \t"))
		}
	}
	// The URL alone chooses the host, and the connection is ours to manage.
	for _, name := range []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Keep-Alive", "Upgrade", "Te", "Trailer", "Expect", "Proxy-Authorization", "Proxy-Connection"} {
		k.header.Del(name)
	}
	// Ask only for what can be undone: nothing else could be shown or masked.
	if k.header.Get("Range") != "" || strings.EqualFold(k.header.Get("Accept-Encoding"), "identity") {
		k.header.Set("Accept-Encoding", "identity")
	} else {
		k.header.Set("Accept-Encoding", "gzip, deflate")
	}
	k.setDefault("Accept", "*/*")
	k.setDefault("User-Agent", "glovebox")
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

func (k *call) setDefault(name, value string) {
	if _, ok := k.header[name]; !ok {
		k.header.Set(name, value)
	}
}

func (k *call) parseBody(args *object) {
	var text string
	hasText := args.get("body", "a string; use json to send a JSON value", &text)
	hasText = hasText && (text != "" || !args.has("json"))
	args.known = append(args.known, "json")
	bodiless := k.method == http.MethodGet || k.method == http.MethodHead
	switch {
	case hasText && args.has("json"):
		args.fault("body and json cannot both be given; keep one")
	case hasText:
		k.body = []byte(text)
		k.setDefault("Content-Type", "text/plain;charset=UTF-8")
	case args.has("json") || args.members["json"] != nil && !bodiless:
		var compact bytes.Buffer
		_ = json.Compact(&compact, args.members["json"]) // it has been parsed once
		k.body = compact.Bytes()
		k.setDefault("Content-Type", "application/json")
	}
	if len(k.body) > 0 && (!args.has("method") || k.method == http.MethodHead) {
		args.fault("a body needs a method that takes one, such as POST")
	}
}

func (k *call) parseAuth(args *object, secrets map[string]Secret) {
	auth := &object{prefix: "auth.", faults: args.faults}
	if !args.get("auth", "an object", &auth.members) {
		if u := k.target.parsed; u != nil && u.Username()+u.Password() != "" {
			k.setDefault("Authorization", basic(unescape(u.Username()), unescape(u.Password())))
		}
		return
	}
	kind, ok := auth.need("type")
	switch strings.ToLower(kind) {
	case "bearer":
		token, ok := auth.need("token")
		if ok && (strings.TrimSpace(token) == "" || !httpguts.ValidHeaderFieldValue(token)) {
			args.fault("auth.token must not be blank, or have a line break or another control character")
		}
		k.header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	case "basic":
		username, _ := auth.need("username")
		password, _ := auth.need("password")
		k.header.Set("Authorization", basic(username, password))
	case "secret":
		k.secret, ok = auth.need("name")
		if _, known := secrets[k.secret]; ok && !known {
			names := strings.Join(slices.Sorted(maps.Keys(secrets)), ", ")
			args.fault("there is no secret named %q (configured: %s)", k.secret, cmp.Or(names, "none"))
		}
		if k.header["Range"] != nil || k.header["Request-Range"] != nil {
			args.fault("a Range header cannot go with a secret, as a slice of an echo could not be masked")
		}
	default:
		if ok {
			args.fault("auth.type must be bearer, basic or secret")
		}
	}
}

func basic(username, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(username+":"+password))
}
