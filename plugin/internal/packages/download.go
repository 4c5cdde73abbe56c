package packages

import (
	"context"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/docker/go-units"
)

var algorithms = map[string]func() hash.Hash{"sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New}

// ParseHash checks a hash such as sha256:1f…, and returns it in lower case.
func ParseHash(text string) (string, bool) {
	text = strings.ToLower(text)
	name, digits, _ := strings.Cut(text, ":")
	sum, err := hex.DecodeString(digits)
	return text, err == nil && algorithms[name] != nil && len(sum) == algorithms[name]().Size()
}

// A download passes one file to the installer as it arrives, and resumes if it is cut short.
type download struct {
	*Mirror
	listedFile
	name      string
	quiet     bool
	installer io.Writer

	// digests is nil until the response has begun.
	digests map[string]hash.Hash
	sent    int64
}

func (d *download) run(ctx context.Context) error {
	err := retry(ctx, func() error { return d.attempt(ctx) })
	if missing, ok := errors.AsType[missingError](err); ok && d.digests != nil {
		return missing.error // The installer has bytes that were never checked, so it must not go on.
	} else if err != nil || d.hashes == nil {
		return err
	}
	var got string
	for name, digest := range d.digests {
		if got = fmt.Sprintf("%s:%x", name, digest.Sum(nil)); slices.Contains(d.hashes, got) {
			return nil
		}
	}
	return refuse("%s has the hash %s, which is not among those required", d.name, got)
}

func (d *download) attempt(ctx context.Context) error {
	header := http.Header{"Accept": {"*/*"}}
	if d.sent > 0 {
		header.Set("Range", fmt.Sprintf("bytes=%d-", d.sent))
	}
	resp, err := d.get(ctx, &d.url, header, "file "+d.name)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if d.digests == nil {
		d.begin(resp.ContentLength)
	}
	if resp.StatusCode != http.StatusPartialContent { // The server has started from the top.
		_, err = io.CopyN(io.Discard, resp.Body, d.sent)
	}
	if err == nil {
		_, err = io.Copy(d, resp.Body)
	}
	if _, refused := errors.AsType[Refusal](err); err != nil && !refused {
		return temporaryError{error: fmt.Errorf("the download of %s was cut short", d.name)}
	}
	return err
}

func (d *download) begin(length int64) {
	size := ""
	if length > 0 {
		size = " (" + units.HumanSize(float64(length)) + ")"
	}
	if !d.quiet {
		d.Progress("downloading " + d.name + size)
	}
	d.digests = map[string]hash.Hash{}
	for _, required := range d.hashes {
		name, _, _ := strings.Cut(required, ":")
		d.digests[name] = algorithms[name]()
	}
	// With no length, pip cannot use the file before the connection closes, which is after the check.
	respond(d.installer, http.StatusOK, "application/octet-stream", -1)
}

func (d *download) Write(p []byte) (int, error) {
	if d.downloaded.Add(int64(len(p))) > maxDownload {
		return 0, refuse("the downloads are over the limit of 8 GiB; put such packages in the image")
	}
	for _, digest := range d.digests {
		digest.Write(p)
	}
	d.sent += int64(len(p))
	return d.installer.Write(p)
}
