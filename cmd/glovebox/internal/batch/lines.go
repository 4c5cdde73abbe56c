package batch

import (
	"bufio"
	"cmp"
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

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin"
)

// A line is one call of the input.
type line struct {
	ID        json.RawMessage `json:"id"`
	Task      json.RawMessage `json:"task"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`

	// place begins the message of an error.
	place, digest string
	// call is Tool and Arguments, decoded.
	call plugin.Decoded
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
			text, err := plainjson.ReadLine(reader)
			if last = errors.Is(err, io.EOF); err != nil && !last {
				yield(nil, fmt.Errorf("cannot read line %d: %w", number, err))
				return
			}
			decode := func() line {
				l := parseLine(text)
				l.call = plugin.Decode(l.Tool, l.Arguments)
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
				l := line{ID: plainjson.Must(path), Tool: "grade", Arguments: plainjson.Must(args)}
				l.call = plugin.Decoded{Tool: l.Tool, Args: &args}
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

// parseLine keeps the id of a bad line, if that comes before the fault.
func parseLine(text []byte) (l line) {
	const shape = `each line is one object such as {"id": 1, "tool": "python", "arguments": {"code": "print(1)"}}`
	err := plainjson.Unmarshal(text, &l, jsonv2.MatchCaseInsensitiveNames(true), jsonv2.RejectUnknownMembers(true))
	switch wrong, isJSON := errors.AsType[*jsonv2.SemanticError](err); {
	case len(text) > plainjson.MaxLine:
		return line{ID: l.ID, err: plugin.TooLarge.Errorf("it is over the limit of 16 MiB; keep data in " +
			"workspace files, which a case of grade names as stdin_file and stdout_file")}
	case !utf8.Valid(text):
		return line{err: plugin.Invalid.Errorf("it is not UTF-8; save the file as UTF-8")}
	case isJSON:
		l.err = plugin.Invalid.Errorf("a key or a type is wrong at %.100q; %s", cmp.Or(wrong.JSONPointer, "/"), shape)
	case err != nil:
		l.err = plugin.Invalid.Errorf("%.200v; %s", err, shape)
	}
	return l
}

// digestOfCall depends on what the call says and on the files of its cases, and not on how it is spelled.
func (l *line) digestOfCall(workspace string) string {
	_ = plainjson.Canonicalize(&l.Arguments) // They came from a decoder, or are absent.
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q", l.Tool, asString(l.Task))
	hash.Write(l.Arguments)
	if args, isGrade := l.call.Args.(*plugin.GradeArgs); isGrade {
		for _, c := range args.Cases {
			fmt.Fprintln(hash, c.ValidatorFlags)
			for _, name := range []string{c.StdinFile, c.StdoutFile} {
				if name != "" && !filepath.IsAbs(name) {
					name = filepath.Join(workspace, name)
				}
				if info, err := os.Stat(name); err == nil {
					fmt.Fprintln(hash, info.Size(), info.ModTime().UnixNano())
				}
			}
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
		if text, err = plainjson.ReadLine(reader); len(text) > 0 {
			calls++
		}
	}
	of := int64(max(s.Of, 1))
	return (calls + of - 1 - int64(s.Index)) / of
}
