package packages

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
)

const (
	maxPage  = 64 << 20
	maxLinks = 1 << 20
)

// rewrite returns a package's page with each link pointing at the mirror.
func (m *Mirror) rewrite(resp *http.Response, name string) (page []byte, err error) {
	unreadable := fmt.Errorf("the page of package %s at %s is cut short, damaged or over 64 MiB", name, m.Index)
	body := io.Reader(resp.Body)
	if strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, unreadable
		}
	}
	var hashes []string
	for _, r := range m.Requirements {
		if r.Name == name {
			hashes = append(hashes, r.Hashes...)
		}
	}

	limited := &io.LimitedReader{R: body, N: maxPage}
	tokens, base, links := html.NewTokenizer(limited), resp.Request.URL, 0
	indexLike := false
	page = []byte("<!DOCTYPE html>\n")
	for tokens.Next() != html.ErrorToken {
		tag := tokens.Token()
		href := slices.IndexFunc(tag.Attr, func(a html.Attribute) bool { return a.Key == "href" })
		if href < 0 {
			continue
		}
		link, err := base.Parse(strings.TrimSpace(tag.Attr[href].Val))
		if err == nil && tag.Data == "base" {
			base = link
		}
		// pip checks a file against the hash in its link.
		if err != nil || tag.Data != "a" || hashes != nil && !slices.ContainsFunc(hashes, func(h string) bool { return link.Fragment == "sha256="+h }) {
			continue
		}
		indexLike = indexLike || slices.Contains([]string{".whl", ".gz", ".zip", ".bz2", ".xz", ".tgz", ".tar", ".egg"}, strings.ToLower(path.Ext(link.Path)))
		number, ok := m.list(link)
		if !ok {
			return nil, m.refuse("their pages list over %d files; name versions, or fewer packages", maxLinks)
		}
		tag.Attr[href].Val = (&url.URL{Path: fmt.Sprintf("/%d/%s", number, path.Base(link.Path)), Fragment: link.Fragment}).String()
		page, links = fmt.Appendf(page, "%s</a>\n", tag), links+1
	}
	switch {
	case !errors.Is(tokens.Err(), io.EOF) || limited.N == 0:
		return nil, unreadable
	case hashes == nil && !indexLike:
		return nil, statusError{fmt.Errorf("the page of package %s at %s lists no package files; check --package-index, which usually ends in /simple/", name, m.Index), http.StatusNotFound}
	case hashes != nil && links == 0:
		return nil, m.refuse("the index lists no file of %s with a hash that the requirements file gives", name)
	}
	return page, nil
}

// list makes a file available, and returns its number.
func (m *Mirror) list(link *url.URL) (number int, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.files) == maxLinks {
		return 0, false
	}
	m.files = append(m.files, link)
	return len(m.files) - 1, true
}

// listed returns a copy of a file's URL, or nil.
func (m *Mirror) listed(number string) *url.URL {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, err := strconv.Atoi(number)
	if err != nil || i < 0 || i >= len(m.files) {
		return nil
	}
	return new(*m.files[i])
}
