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
	"iter"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin"
)

const maxLine = 16 << 20

// A line is one call of the input.
type line struct {
	ID        json.RawMessage `json:"id"`
	Task      json.RawMessage `json:"task"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`

	// place begins the message of an error.
	place, digest string
	// grade, if set, takes the place of Tool and Arguments.
	grade *plugin.GradeArgs
	// err is a *plugin.Error if the line is no call.
	err error
}

// A Shard is every Of'th call, from the call Index, counting from 0. The zero value is every call.
type Shard struct{ Index, Of int }

func (s Shard) has(call int) bool { return call%max(s.Of, 1) == s.Index }

// Calls are what a batch runs. Each is a function that decodes one line, so that workers share that work, and nobody
// does it for another shard's lines. An error ends the batch.
type Calls iter.Seq2[func() line, error]

// A pending line waits for a worker. order counts the lines that are run, from 0.
type pending struct {
	order  int
	decode func() line
}

// Lines reads a call from each line of in. Their files of cases lie in workspace.
func Lines(in io.Reader, workspace string) Calls {
	return func(yield func(func() line, error) bool) {
		reader := bufio.NewReaderSize(usertext.Reader(in), 64<<10)
		for number, last := 1, false; !last; number++ {
			text, err := readLine(reader)
			if last = errors.Is(err, io.EOF); err != nil && !last {
				yield(nil, fmt.Errorf("cannot read line %d: %w", number, err))
				return
			}
			decode := func() line {
				l := parseLine(text)
				l.place, l.digest = fmt.Sprintf("line %d: ", number), l.digestOfCall(workspace)
				return l
			}
			if len(text) > 0 && !yield(decode, nil) {
				return
			}
		}
	}
}

// Submissions makes a call of grade for each path, which is its id. The files of cases have absolute paths.
func Submissions(paths []string, read func(path string) (plugin.GradeArgs, error)) Calls {
	return func(yield func(func() line, error) bool) {
		for _, path := range paths {
			decode := func() line {
				args, err := read(path)
				l := line{ID: plainjson.Must(path), Tool: "grade", Arguments: plainjson.Must(args), grade: &args}
				l.digest, l.err = l.digestOfCall(""), plugin.Invalid.Wrap(err)
				return l
			}
			if !yield(decode, nil) {
				return
			}
		}
	}
}

// send sends each call that is to be run, until they or ctx end. before is nil unless the batch resumes.
func (calls Calls) send(ctx context.Context, before *resumeState, options Options, lines chan<- pending) error {
	count, order := 0, 0
	for decode, err := range calls {
		if err != nil {
			return err
		}
		ours, answered := options.Shard.has(count), false
		if count++; before != nil {
			// Lines claim answers in their order. Another shard's does too, since its answer may be in the same file.
			l := decode()
			if l.err == nil && !hasID(l.ID) {
				l.err = plugin.Invalid.Errorf("it has no id, by which --resume could tell whether it has been answered")
			}
			answered, decode = before.claim(l), func() line { return l }
		}
		if ours && answered {
			options.Skipped()
		} else if ours {
			select {
			case lines <- pending{order, decode}:
				order++
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// trimLine also drops a byte order mark, which files that were joined with cat keep.
func trimLine(text []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))) }

// readLine returns a line without the space around it. Of one that is too long, it keeps just enough to show that.
func readLine(r *bufio.Reader) (text []byte, err error) {
	const room = maxLine + len("\ufeff\r\n")
	var read bytes.Buffer // It grows in fewer steps than append would.
	for err = bufio.ErrBufferFull; errors.Is(err, bufio.ErrBufferFull); {
		if text, err = r.ReadSlice('\n'); read.Len() <= room {
			read.Write(text)
		}
	}
	text = read.Bytes()
	if len(text) > room {
		return text, err
	}
	return trimLine(text), err
}

func parseLine(text []byte) (l line) {
	const shape = `each line is one object such as {"id": 1, "tool": "python", "arguments": {"code": "print(1)"}}`
	if len(text) > maxLine {
		return line{ID: leadingID(text), err: plugin.TooLarge.Errorf("it is over the limit of 16 MiB; keep data in " +
			"workspace files, which a case of grade names as stdin_file and stdout_file")}
	}
	if !utf8.Valid(text) {
		return line{err: plugin.Invalid.Errorf("it is not UTF-8; save the file as UTF-8")}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var wrongType *json.UnmarshalTypeError
	switch err := decoder.Decode(&l); {
	case errors.As(err, &wrongType):
		l.err = plugin.Invalid.Errorf("it has a JSON %s in the wrong place; %s", wrongType.Value, shape)
	case err != nil:
		l.err = plugin.Invalid.Errorf("%.200v; %s", err, shape)
	case decoder.InputOffset() < int64(len(text)):
		l.err = plugin.Invalid.Errorf("something follows the object; %s", shape)
	}
	return l
}

// leadingID returns the id of a line that has been cut, if that came before the cut.
func leadingID(text []byte) json.RawMessage {
	decoder := json.NewDecoder(bytes.NewReader(text))
	_, err := decoder.Token()
	for err == nil {
		var value json.RawMessage
		key, _ := decoder.Token()
		if err = decoder.Decode(&value); err == nil && key == "id" {
			return value
		}
	}
	return nil
}

// digestOfCall depends on what the call says and on the files of its cases, and not on its spacing, escapes or order
// of keys.
func (l line) digestOfCall(workspace string) string {
	var arguments map[string]any
	decoder := json.NewDecoder(bytes.NewReader(l.Arguments))
	decoder.UseNumber()
	_ = decoder.Decode(&arguments) // It came from a decoder, or is absent.
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{l.Tool, asString(l.Task), arguments})
	cases, _ := arguments["cases"].([]any)
	for i, c := range cases {
		c, _ := c.(map[string]any)
		for _, key := range []string{"stdin_file", "stdout_file"} {
			name, _ := c[key].(string)
			if name != "" && !filepath.IsAbs(name) {
				name = filepath.Join(workspace, name)
			}
			if info, err := os.Stat(name); err == nil {
				fmt.Fprintln(hash, info.Size(), info.ModTime().UnixNano())
			}
		}
		if l.grade != nil {
			fmt.Fprintln(hash, l.grade.Cases[i].ValidatorFlags)
		}
	}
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
