package fetch

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// maxZstdWindow bounds the memory that a body can make the decoder take.
const maxZstdWindow = 64 << 20

// decompress undoes a body's content codings. Like a browser it passes over
// one that it does not know, unless a secret could be hiding under it.
func decompress(ctx context.Context, body io.Reader, header []string, strict bool) (io.Reader, error) {
	codings := strings.Fields(strings.ToLower(strings.ReplaceAll(strings.Join(header, " "), ",", " ")))
	if len(codings) > 3 {
		return nil, errors.New("it has more than 3 content encodings")
	}
	for _, coding := range slices.Backward(codings) {
		in := bufio.NewReader(body)
		start, err := in.Peek(2)
		switch {
		case len(start) == 0 && errors.Is(err, io.EOF):
			return http.NoBody, nil
		case err != nil && !errors.Is(err, io.EOF):
		case coding == "gzip" || coding == "x-gzip":
			members := &gzipMembers{in: in}
			members.member, err = gzip.NewReader(in)
			body = members
		case coding == "br":
			body, err = brotli.NewReader(in), nil
		case coding == "zstd":
			// With no concurrency it starts no goroutine, and so need not be closed.
			body, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		case coding == "deflate" && start[0]&0x0f == 8:
			body, err = zlib.NewReader(in)
		case coding == "deflate": // some servers leave out the zlib wrapper
			body, err = flate.NewReader(in), nil
		case strict && coding != "identity":
			err = fmt.Errorf("its encoding %q cannot be undone, so it cannot be checked for secrets", coding)
		default:
			body, err = in, nil
		}
		if err != nil {
			return nil, err
		}
		body = contextReader{ctx, body}
	}
	return body, nil
}

// A contextReader stops inflation at the deadline, though no more is received.
type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// gzipMembers reads one gzip member after another. Like a browser it ignores whatever else follows them.
type gzipMembers struct {
	in     *bufio.Reader
	member *gzip.Reader
}

func (g *gzipMembers) Read(p []byte) (int, error) {
	g.member.Multistream(false)
	n, err := g.member.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	if n > 0 {
		return n, nil // The next call meets the end again.
	}
	next, err := g.in.Peek(2)
	if err != nil {
		return 0, err
	}
	if !bytes.Equal(next, []byte{0x1f, 0x8b}) {
		return 0, io.EOF
	}
	return 0, g.member.Reset(g.in)
}
