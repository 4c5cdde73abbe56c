package batch

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/glovebox-sh/glovebox/plugin"
)

const maxLine = 16 << 20

// A line is one call of the input.
type line struct {
	ID        json.RawMessage `json:"id"`
	Task      json.RawMessage `json:"task"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`

	// number counts every line of the file from 1, and order only those that are run, from 0.
	number, order int
	digest        string
	// err is a *plugin.Error if the line is no call.
	err error
}

func invalid(format string, args ...any) error {
	return &plugin.Error{Code: "invalid", Err: fmt.Errorf(format, args...)}
}

// A Shard is every Of'th call, from the call Index, counting from 0. The zero value is every call.
type Shard struct{ Index, Of int }

func (s Shard) has(call int) bool { return call%max(s.Of, 1) == s.Index }

// readLines sends each line that is to be run, until the input or ctx ends.
func readLines(ctx context.Context, in io.Reader, before *earlier, options Options, lines chan<- line) error {
	reader := bufio.NewReaderSize(asUTF8(in), 64<<10)
	for number, call, order, last := 1, 0, 0, false; !last; number++ {
		text, err := readLine(reader)
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return fmt.Errorf("cannot read line %d: %w", number, err)
		}
		if len(text) == 0 {
			continue
		}
		ours := options.Shard.has(call)
		if call++; !ours && before == nil {
			continue
		}
		next := parseLine(text)
		next.number, next.order = number, order
		if before != nil && next.err == nil && !hasID(next.ID) {
			next.err = invalid("it has no id, by which --resume could tell whether it has been answered")
		}
		// Another shard's line claims its answer too, which may be in the same file.
		if answered := before.claim(next); ours && answered {
			options.Skipped()
		} else if ours {
			select {
			case lines <- next:
				order++
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

func asUTF8(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

// trimLine also drops a byte order mark, which files that were joined with cat keep.
func trimLine(text []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))) }

// readLine returns a line without the space around it. Of one that is too long, it keeps just enough to show that.
func readLine(r *bufio.Reader) (text []byte, err error) {
	const room = maxLine + len("\ufeff\r\n")
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		var part []byte
		if part, err = r.ReadSlice('\n'); len(text) <= room {
			text = append(text, part...)
		}
	}
	if len(text) > room {
		return text, err
	}
	return trimLine(text), err
}

func parseLine(text []byte) (l line) {
	const shape = `each line is one object such as {"id": 1, "tool": "python", "arguments": {"code": "print(1)"}}`
	if len(text) > maxLine {
		tooLong := errors.New("it is over the limit of 16 MiB; keep data in workspace files")
		return line{err: &plugin.Error{Code: "too_large", Err: tooLong}}
	}
	if !utf8.Valid(text) {
		return line{err: invalid("it is not UTF-8; save the file as UTF-8")}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var wrongType *json.UnmarshalTypeError
	switch err := decoder.Decode(&l); {
	case errors.As(err, &wrongType):
		l.err = invalid("it has a JSON %s in the wrong place; %s", wrongType.Value, shape)
	case err != nil:
		l.err = invalid("%.200v; %s", err, shape)
	case decoder.InputOffset() < int64(len(text)):
		l.err = invalid("something follows the object; %s", shape)
	}
	l.digest = l.digestOfCall()
	return l
}

// digestOfCall depends on what the call says, and not on its spacing, escapes or order of keys.
func (l line) digestOfCall() string {
	var arguments any
	decoder := json.NewDecoder(bytes.NewReader(l.Arguments))
	decoder.UseNumber()
	_ = decoder.Decode(&arguments) // It came from a decoder, or is absent.
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{l.Tool, asString(l.Task), arguments})
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

// Count returns about how many of the shard's calls a regular file holds, or zero for anything else.
func (s Shard) Count(file *os.File) (calls int64) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	for reader := bufio.NewReader(io.NewSectionReader(file, 0, info.Size())); err == nil; {
		var text []byte
		if text, err = readLine(reader); len(text) > 0 {
			calls++
		}
	}
	of := int64(max(s.Of, 1))
	return (calls + of - 1 - int64(s.Index)) / of
}
