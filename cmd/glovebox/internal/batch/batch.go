// Package batch runs a stream of calls in parallel, and answers in their order.
package batch

import (
	"bufio"
	"bytes"
	"context"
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

const (
	maxLine = 16 << 20
	// lookahead, for each job, is how many lines may be finished behind a slow one.
	lookahead = 16
)

// A Summary counts the lines that have been answered.
type Summary struct {
	// Results includes Failed: programs that did not exit 0, and requests that were not ok.
	Results, Failed int
	// Errors are the lines that glovebox refused or failed at.
	Errors int
}

type answer struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *failure        `json:"error,omitempty"`

	succeeded bool
}

type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// Run answers each line of in on out, with jobs calls at a time. progress is
// called after each answer.
func Run(
	ctx context.Context, session *plugin.Session, in io.Reader, out io.Writer, jobs int, progress func(Summary),
) (Summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	queue := make(chan chan answer, jobs*lookahead)
	var readErr error
	go func() {
		defer close(queue)
		readErr = feed(ctx, session, in, jobs, queue)
	}()

	var summary Summary
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	for {
		select {
		case <-ctx.Done(): // The reader may be waiting on a terminal for ever.
			return summary, ctx.Err()
		case next, more := <-queue:
			if !more {
				return summary, readErr
			}
			a := <-next
			if err := encoder.Encode(a); err != nil {
				return summary, fmt.Errorf("cannot write a result: %w", err)
			}
			summary.count(a)
			progress(summary)
		}
	}
}

func (s *Summary) count(a answer) {
	if a.Error != nil {
		s.Errors++
		return
	}
	s.Results++
	if !a.succeeded {
		s.Failed++
	}
}

func feed(ctx context.Context, session *plugin.Session, in io.Reader, jobs int, queue chan<- chan answer) error {
	lines := bufio.NewReaderSize(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), 64<<10)
	running := make(chan struct{}, jobs)
	for number := 1; ; number++ {
		line, err := readLine(lines)
		if err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("cannot read line %d: %w", number, err)
		}
		// Files that were joined with cat keep their marks.
		if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 {
			running <- struct{}{}
			done := make(chan answer, 1)
			go func() {
				done <- serve(ctx, session, number, line)
				<-running
			}()
			select {
			case queue <- done:
			case <-ctx.Done():
			}
		}
		if err != nil || ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// readLine keeps little more than maxLine of a line that is longer.
func readLine(r *bufio.Reader) (line []byte, err error) {
	for {
		part, err := r.ReadSlice('\n')
		if len(line) <= maxLine+len("\r\n") {
			line = append(line, part...)
		} else {
			line[0], line[len(line)-1] = '!', '!' // so that trimming cannot shorten it
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func serve(ctx context.Context, session *plugin.Session, number int, line []byte) answer {
	var request struct {
		ID        json.RawMessage `json:"id"`
		Tool      string          `json:"tool"`
		Arguments json.RawMessage `json:"arguments"`
	}
	refuse := func(code, format string, args ...any) answer {
		message := fmt.Sprintf("line %d: %s", number, fmt.Sprintf(format, args...))
		return answer{ID: request.ID, Error: &failure{code, message}}
	}
	const shape = `each line is one object such as {"id": 1, "tool": "python", "arguments": {"code": "print(1)"}}`
	if len(line) > maxLine {
		return refuse("too_large", "it is over the limit of 16 MiB; keep data in workspace files")
	}
	if !utf8.Valid(line) {
		return refuse("invalid", "it is not UTF-8; save the file as UTF-8")
	}
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	var wrongType *json.UnmarshalTypeError
	switch err := decoder.Decode(&request); {
	case errors.As(err, &wrongType):
		return refuse("invalid", "it has a JSON %s in the wrong place; %s", wrongType.Value, shape)
	case err != nil:
		return refuse("invalid", "%.200v; %s", err, shape)
	case decoder.InputOffset() < int64(len(line)):
		return refuse("invalid", "something follows the object; %s", shape)
	}
	result, err := session.Call(ctx, plugin.Call{Tool: request.Tool, Arguments: request.Arguments, NoJobs: true})
	if failed, ok := errors.AsType[*plugin.Error](err); ok {
		if failed.Code == "not_found" { // The line names no tool that is offered.
			failed.Code = "invalid"
		}
		return refuse(failed.Code, "%v", failed)
	}
	return answer{ID: request.ID, Result: result.JSON, succeeded: succeeded(result)}
}

func succeeded(result *plugin.Result) bool {
	switch value := result.Value.(type) {
	case *plugin.Run:
		return value.ExitCode != nil && *value.ExitCode == 0
	case *plugin.HTTPResult:
		return value.OK
	}
	return true
}

// Count returns about how many calls a regular file holds, or zero for anything else.
func Count(file *os.File) (calls int64) {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return 0
	}
	for lines := bufio.NewReader(io.NewSectionReader(file, 0, info.Size())); err == nil; {
		var line []byte
		if line, err = readLine(lines); len(bytes.TrimSpace(line)) > 0 {
			calls++
		}
	}
	return calls
}
