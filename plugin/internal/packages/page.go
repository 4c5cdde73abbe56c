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

var packageExtensions = []string{".whl", ".gz", ".zip", ".bz2", ".xz", ".tgz", ".tar", ".egg"}

// A listedFile is a file that a page links to. The installer knows it by its number.
type listedFile struct {
	url url.URL
	// hashes, unless it is nil, has those of which the file must have one.
	hashes []string
}

// rewrite returns a package's page with each link pointing at the mirror.
func (m *Mirror) rewrite(resp *http.Response, name string) (page []byte, err error) {
	unreadable := temporaryError{
		error: fmt.Errorf("the page of package %s at %s is cut short, damaged or over 64 MiB", name, m.Index),
	}
	body := io.Reader(resp.Body)
	if strings.EqualFold(resp.Header.Get("Content-Encoding"), "gzip") {
		if body, err = gzip.NewReader(body); err != nil {
			return nil, unreadable
		}
	}
	hashes := m.Hashes[name]

	limited := &io.LimitedReader{R: body, N: maxPage}
	tokens, base := html.NewTokenizer(limited), resp.Request.URL
	listsPackages, keptAny := false, false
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
		if err != nil || tag.Data != "a" {
			continue
		}
		listsPackages = listsPackages || slices.Contains(packageExtensions, strings.ToLower(path.Ext(link.Path)))
		if hashes != nil && !mayMatch(link, hashes) {
			continue
		}
		number, ok := m.list(listedFile{*link, hashes})
		if !ok {
			return nil, refuse("their pages list over %d files; name versions, or fewer packages", maxLinks)
		}
		mirrored := url.URL{Path: fmt.Sprintf("/%d/%s", number, path.Base(link.Path)), Fragment: link.Fragment}
		tag.Attr[href].Val = mirrored.String()
		page, keptAny = fmt.Appendf(page, "%s</a>\n", tag), true
	}
	switch {
	case !errors.Is(tokens.Err(), io.EOF) || limited.N == 0:
		return nil, unreadable
	case !listsPackages:
		return nil, missingError{fmt.Errorf("the page of package %s at %s lists no package files; "+
			"check the name, and --package-index, which usually ends in /simple/", name, m.Index)}
	case !keptAny:
		return nil, refuse("the index lists no file of %s with a hash that the requirements give", name)
	}
	return page, nil
}

// mayMatch reports whether a link's file could have one of hashes. Unless the link states a hash of the same kind, only
// the download can tell.
func mayMatch(link *url.URL, hashes []string) bool {
	algorithm, stated, _ := strings.Cut(strings.ToLower(link.Fragment), "=")
	return slices.ContainsFunc(hashes, func(hash string) bool {
		return hash == algorithm+":"+stated || !strings.HasPrefix(hash, algorithm+":")
	})
}

// list makes a file available, and returns its number.
func (m *Mirror) list(file listedFile) (number int, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.files) == maxLinks {
		return 0, false
	}
	m.files = append(m.files, file)
	return len(m.files) - 1, true
}

// listed returns the file that has this number.
func (m *Mirror) listed(number string) (listedFile, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	i, err := strconv.Atoi(number)
	if err != nil || i < 0 || i >= len(m.files) {
		return listedFile{}, false
	}
	return m.files[i], true
}
