package fetch

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// CheckAllow returns what is wrong with an entry of a Secret's Allow.
func CheckAllow(entry string) error {
	method, path := splitAllow(entry)
	_, clean := splitPath(path)
	isPartial := func(part string) bool { return part != "*" && strings.Contains(part, "*") }
	switch {
	case method != "*" && !slices.Contains(methods, method) || !strings.HasPrefix(path, "/"):
		return fmt.Errorf(`%.100q is not a method and a path; write it like "GET /v1/models/*"`, entry)
	case strings.ContainsAny(path, "?#"):
		return fmt.Errorf("%.100q has a query, and only the path is matched; leave that out", entry)
	case slices.ContainsFunc(strings.Split(path, "/"), isPartial):
		return fmt.Errorf("%.100q: * stands for a whole part of a path, or at the end for all the rest", entry)
	case !clean:
		return fmt.Errorf("%.100q has a path that is always refused, such as one with .. or //", entry)
	}
	return nil
}

func splitAllow(entry string) (method, path string) {
	if words := strings.Fields(entry); len(words) == 2 {
		return strings.ToUpper(words[0]), words[1]
	}
	return "", ""
}

// allows reports whether the secret may be sent with a request, however the server reads its path.
func (s Secret) allows(method string, target *url.URL) bool {
	if len(s.Allow) == 0 {
		return true
	}
	asked, clean := splitPath(target.EscapedPath())
	if !clean || overridesMethod(target) {
		return false
	}
	return slices.ContainsFunc(s.Allow, func(entry string) bool {
		allowedMethod, path := splitAllow(entry)
		patterns, valid := splitPath(path)
		return valid && (allowedMethod == "*" || allowedMethod == method) &&
			matches(patterns.strict, asked.strict) && matches(patterns.loose, asked.loose)
	})
}

// overridesMethod reports whether a query has _method, which many frameworks take for the method.
func overridesMethod(target *url.URL) bool {
	return strings.Contains(strings.ToLower(unescape(target.RawQuery)), "_method=")
}

// pathParts holds the two ways in which servers divide a path.
type pathParts struct {
	// strict is divided at slashes and then decoded. loose is decoded until nothing changes, divided at backslashes
	// too, and has lost the parameters that follow a semicolon.
	strict, loose []string
}

// splitPath divides an escaped path. It is not clean if a server could tidy it into another path.
func splitPath(path string) (parts pathParts, clean bool) {
	path = strings.TrimPrefix(path, "/")
	for part := range strings.SplitSeq(path, "/") {
		parts.strict = append(parts.strict, unescape(part))
	}
	const mostDecodings = 4
	for range mostDecodings {
		path = unescape(path)
	}
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f || r == '\uFFFD' }
	clean = unescape(path) == path && !strings.ContainsFunc(path, isControl) && !strings.ContainsAny(path, "?#")
	parts.loose = strings.Split(strings.ReplaceAll(path, `\`, "/"), "/")
	for i, part := range parts.loose {
		parts.loose[i], _, _ = strings.Cut(part, ";")
		isLastSlash := part == "" && i == len(parts.loose)-1
		clean = clean && (isLastSlash || strings.Trim(parts.loose[i], ". ") != "")
	}
	return parts, clean
}

func matches(pattern, path []string) bool {
	for i, want := range pattern {
		switch {
		case i == len(path) || want != path[i] && (want != "*" || path[i] == ""):
			return false
		case want == "*" && i == len(pattern)-1:
			return true
		}
	}
	return len(pattern) == len(path)
}

// overridingHeaders make some servers act on another method or path than the request's own.
var overridingHeaders = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url",
}

func dropOverrides(header http.Header) {
	for name := range header {
		if slices.Contains(overridingHeaders, http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) {
			delete(header, name)
		}
	}
}
