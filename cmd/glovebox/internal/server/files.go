package server

import (
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

// maxUpload is the session's limit, known here to refuse a file before it is sent.
const maxUpload = 1 << 30

// maxEntries is the most entries in one answer about a folder.
const maxEntries = 10000

func (*Server) getFile(x *exchange) error {
	if x.parameter == "" || strings.HasSuffix(x.parameter, "/") {
		return listFolder(x)
	}
	c := x.caller
	return c.tenant.session.ReadFile(x.request.Context(), c.origin, x.parameter, func(content io.ReadSeeker) {
		// Programs write these files, so none is offered as a type that a browser runs.
		x.Header().Set("Content-Type", "application/octet-stream")
		if strings.HasSuffix(x.parameter, ".png") {
			x.Header().Set("Content-Type", "image/png")
		}
		// With several ranges, a goroutine could go on reading after we return.
		if strings.Contains(x.request.Header.Get("Range"), ",") {
			x.request.Header.Del("Range")
		}
		http.ServeContent(rangeErrors{x}, x.request, "", time.Time{}, content)
	})
}

func listFolder(x *exchange) error {
	after := x.request.URL.Query().Get("after")
	c := x.caller
	found, err := c.tenant.session.ListFolder(x.request.Context(), c.origin, x.parameter, after, maxEntries+1)
	if err != nil {
		return err
	}
	type entry struct {
		Name string `json:"name"`
		Type string `json:"type"`
		Size int64  `json:"size"`
	}
	listing := struct {
		Entries   []entry `json:"entries"`
		Truncated bool    `json:"truncated,omitempty"`
	}{[]entry{}, len(found) > maxEntries}
	for _, info := range found[:min(len(found), maxEntries)] {
		each := entry{Name: info.Name(), Type: "other"}
		switch info.Mode().Type() {
		case 0:
			each.Type, each.Size = "file", info.Size()
		case fs.ModeDir:
			each.Type = "directory"
		case fs.ModeSymlink:
			each.Type = "link"
		}
		listing.Entries = append(listing.Entries, each)
	}
	return x.reply(http.StatusOK, listing)
}

// rangeErrors puts our error in place of ServeContent's plain text.
type rangeErrors struct{ *exchange }

func (r rangeErrors) WriteHeader(status int) {
	if status == http.StatusRequestedRangeNotSatisfiable {
		r.fail(badRange.Errorf("the Range is malformed or lies outside the file; HEAD gives the file's size"))
	}
	r.exchange.WriteHeader(status)
}

func (r rangeErrors) Write(p []byte) (int, error) {
	if r.status == http.StatusRequestedRangeNotSatisfiable {
		return len(p), nil
	}
	return r.exchange.Write(p)
}

func (*Server) putFile(x *exchange) error {
	switch {
	case x.request.ContentLength > maxUpload:
		return plugin.TooLarge.Errorf("the file is over the limit of 1 GiB; send it in parts")
	case x.request.Header.Get("Content-Range") != "":
		return plugin.Invalid.Errorf("an upload cannot be resumed; send the whole file, without Content-Range")
	}
	path, operation, err := x.caller.tenant.session.WriteFile(x.request.Context(), x.caller.origin, x.parameter, x)
	if err != nil {
		return err
	}
	status := http.StatusOK
	if operation == "create" {
		status = http.StatusCreated
	}
	return x.reply(status, map[string]string{"path": path, "operation": operation})
}

func (*Server) deleteFile(x *exchange) error {
	path, err := x.caller.tenant.session.RemoveFile(x.request.Context(), x.caller.origin, x.parameter)
	if err != nil {
		return err
	}
	return x.reply(http.StatusOK, map[string]string{"path": path, "operation": "delete"})
}
