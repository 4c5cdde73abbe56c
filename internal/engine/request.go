package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
)

// Libpod begins the paths of Podman's own API.
const Libpod = "/v4.0.0/libpod"

const maxResponse = 16 << 20

type statusError struct {
	status  int
	Message string
}

func (e statusError) Error() string { return e.Message }

// Status returns the HTTP status with which the engine refused a request, or 0 for any other error and for none.
func Status(err error) int {
	refusal, _ := errors.AsType[statusError](err)
	return refusal.status
}

// Send makes a request, and turns a status of 300 or more into an error. header and body may be nil.
func (c *Client) Send(
	ctx context.Context, method, path string, header http.Header, body io.Reader,
) (*http.Response, error) {
	if c.APIVersion != "" && !strings.HasPrefix(path, Libpod) {
		path = "/v" + c.APIVersion + path
	}
	req, err := http.NewRequestWithContext(ctx, method, c.baseURL+path, body)
	if err != nil {
		return nil, err
	}
	maps.Copy(req.Header, header)
	resp, err := c.transport.RoundTrip(req)
	if err != nil || resp.StatusCode < 300 {
		return resp, err
	}
	defer resp.Body.Close()
	refusal := statusError{resp.StatusCode, resp.Status}
	_ = json.NewDecoder(io.LimitReader(resp.Body, maxResponse)).Decode(&refusal) // Failing that, the status must do.
	return nil, refusal
}

// Call is Send with bodies in JSON. in and out may be nil.
func (c *Client) Call(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	resp, err := c.Send(ctx, method, path, http.Header{"Content-Type": {"application/json"}}, &body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(io.LimitReader(resp.Body, maxResponse))
	if err != nil || out == nil {
		return err
	}
	return json.Unmarshal(data, out)
}
