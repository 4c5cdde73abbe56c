package packages

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

const (
	maxRedirects = 10
	maxAttempts  = 4
	// maxPause bounds what a server's Retry-After can ask for.
	maxPause = 20 * time.Second
)

// firstPause is the wait before the second attempt. It doubles for each later one.
var firstPause = 400 * time.Millisecond

// A temporaryError is a failure that may be gone at the next attempt.
type temporaryError struct {
	error
	retryAfter time.Duration
}

// retry calls attempt until it succeeds, fails for good, or has been called maxAttempts times.
func retry(ctx context.Context, attempt func() error) error {
	for attempts := 1; ; attempts++ {
		err := attempt()
		failure, temporary := errors.AsType[temporaryError](err)
		if !temporary {
			return err
		}
		if attempts == maxAttempts {
			return fmt.Errorf("%w (tried %d times)", err, attempts)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(min(max(failure.retryAfter, firstPause<<(attempts-1)), maxPause)):
		}
	}
}

func pageHeader() http.Header {
	return http.Header{"Accept": {"application/vnd.pypi.simple.v1+html, text/html"}, "Accept-Encoding": {"gzip"}}
}

// get fetches from the index and follows redirects. Its errors name hosts, and never a URL or the server's words.
func (m *Mirror) get(ctx context.Context, u *url.URL, header http.Header, what string) (*http.Response, error) {
	for range maxRedirects {
		req := (&http.Request{Method: http.MethodGet, URL: u, Header: header.Clone()}).WithContext(ctx)
		req.Header.Set("User-Agent", "glovebox")
		m.Index.authorize(req)
		host := inert.LineOf(u.Host, 100)
		resp, err := m.Gate.RoundTrip(req, m.Observe)
		if err != nil {
			return nil, explainFailure(err, host, what)
		}
		if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusPartialContent {
			return resp, nil
		}
		resp.Body.Close()
		if u, err = resp.Location(); err != nil || resp.StatusCode/100 != 3 {
			return nil, explainStatus(resp, host, what)
		}
	}
	return nil, fmt.Errorf("cannot fetch %s: there are too many redirects", what)
}

func explainFailure(err error, host, what string) error {
	const form = "cannot fetch %s: %s; check --package-index and the network"
	failure, known := errors.AsType[*gate.Error](err)
	switch {
	case !known:
		return temporaryError{error: fmt.Errorf(form, what, host+" gave no valid answer")}
	case failure.Code == gate.Denied:
		return refuse("cannot fetch %s: %w", what, failure)
	case failure.Code == gate.Invalid:
		return fmt.Errorf(form, what, failure.Message)
	}
	return temporaryError{error: fmt.Errorf(form, what, failure.Message)}
}

func explainStatus(resp *http.Response, host, what string) error {
	answered := fmt.Errorf("%s answered %d for %s", host, resp.StatusCode, what)
	switch status := resp.StatusCode; {
	case status == http.StatusNotFound || status == http.StatusGone:
		return missingError{fmt.Errorf("%s has no %s; check the name, which may differ from the module's, "+
			"and the path of any --package-index", host, what)}
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w; check the user:password@ in --package-index", answered)
	case status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status >= 500:
		seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
		return temporaryError{fmt.Errorf("%w; try again later", answered), time.Duration(seconds) * time.Second}
	}
	return answered
}
