package batch

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/glovebox-sh/glovebox/internal/plainjson"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin"
)

// errTruncated says that the last line is only the start of an answer, as after a crash.
var errTruncated = errors.New("is cut short; finish its batch with --resume")

// A span is where a line lies in a file.
type span struct{ offset, size int64 }

// Read reports each answer in a batch's output.
func Read(in io.Reader, name string, report func(Outcome)) error {
	_, err := scan(usertext.Reader(in), name, func(a answer, _ span) { report(a.outcome()) })
	return err
}

// scan visits each answer, and returns the offset at which it stopped.
func scan(in io.Reader, name string, visit func(answer, span)) (offset int64, err error) {
	reader := bufio.NewReader(in)
	for number, last := 1, false; !last; number++ {
		text, err := reader.ReadBytes('\n')
		if last = errors.Is(err, io.EOF); err != nil && !last {
			return offset, err
		}
		if trimmed := plainjson.TrimLine(text); len(trimmed) > 0 {
			a, ok := decodeAnswer(trimmed)
			if !ok && last && beginsAnAnswer(trimmed) {
				return offset, fmt.Errorf("line %d of %s %w", number, name, errTruncated)
			} else if !ok {
				return offset, fmt.Errorf("line %d of %s is no answer of glovebox batch in UTF-8; name a batch's "+
					"--output, or remove that line", number, name)
			}
			visit(a, span{offset, int64(len(text))})
		}
		offset += int64(len(text))
	}
	return offset, nil
}

func beginsAnAnswer(text []byte) bool {
	start := []byte(`{"id":`)
	return !json.Valid(text) && (bytes.HasPrefix(text, start) || bytes.HasPrefix(start, text))
}

// decodeAnswer reads a stored answer. Only its fields tell which tool gave it.
func decodeAnswer(text []byte) (a answer, ok bool) {
	if json.Unmarshal(text, &a) != nil {
		return a, false
	}
	if a.Error != nil {
		return a, a.Error.Message != ""
	}
	var run plugin.Run
	var response plugin.HTTPResult
	grade := plugin.Grade{Score: -1}
	switch {
	case json.Unmarshal(a.Result, &run) == nil && (run.ExitCode != nil || run.Signal != nil):
		a.value = &run
	case json.Unmarshal(a.Result, &grade) == nil && grade.Verdict != "":
		if a.value = &grade; grade.Score < 0 { // An older file has no scores, and its cases weigh the same.
			grade.Score = float64(grade.Passed) / float64(max(grade.Total, 1))
		}
	case json.Unmarshal(a.Result, &response) == nil &&
		(response.OK && response.Response != nil || response.Error != nil):
		a.value = &response
	}
	return a, a.value != nil
}
