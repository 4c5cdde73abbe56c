package batch

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/glovebox-sh/glovebox/plugin"
)

// Answered holds the ids that an earlier run's output answers.
type Answered struct {
	// counts is keyed by a digest, since an id may be long. An id that is there twice answers two lines.
	counts map[[sha256.Size]byte]int
}

// Resume reads an earlier run's output, reports each answer in it, and leaves file ready for more to be appended. A
// last line that was cut short, as by a crash, is removed.
func Resume(file *os.File, report func(Outcome)) (*Answered, error) {
	answered := &Answered{counts: map[[sha256.Size]byte]int{}}
	reader := bufio.NewReader(file)
	var offset int64
	for number := 1; ; number++ {
		text, readErr := reader.ReadBytes('\n')
		last := errors.Is(readErr, io.EOF)
		if readErr != nil && !last {
			return nil, readErr
		}
		if trimmed := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))); len(trimmed) > 0 {
			earlier, ok := decodeAnswer(trimmed)
			switch {
			case !ok && last && beginsAnAnswer(trimmed):
				return answered, file.Truncate(offset)
			case !ok:
				return nil, fmt.Errorf("line %d of %s is no answer of glovebox batch in UTF-8; name the --output of "+
					"the run to resume, or remove that line", number, file.Name())
			case hasID(earlier.ID):
				answered.counts[digest(earlier.ID)]++
				report(earlier.outcome())
			}
			if last {
				_, err := file.WriteString("\n")
				return answered, err
			}
		}
		if last {
			return answered, nil
		}
		offset += int64(len(text))
	}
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
	var grade plugin.Grade
	var response plugin.HTTPResult
	switch {
	case json.Unmarshal(a.Result, &run) == nil && (run.ExitCode != nil || run.Signal != nil):
		a.value = &run
	case json.Unmarshal(a.Result, &grade) == nil && grade.Verdict != "":
		a.value = &grade
	case json.Unmarshal(a.Result, &response) == nil &&
		(response.OK && response.Response != nil || response.Error != nil):
		a.value = &response
	}
	return a, a.value != nil
}

// take reports whether a line with this id has been answered, and uses that answer up. a may be nil.
func (a *Answered) take(id json.RawMessage) bool {
	if a == nil || !hasID(id) || a.counts[digest(id)] == 0 {
		return false
	}
	a.counts[digest(id)]--
	return true
}

func hasID(id json.RawMessage) bool { return len(id) > 0 && string(id) != "null" }

func digest(id json.RawMessage) [sha256.Size]byte {
	var compact bytes.Buffer
	_ = json.Compact(&compact, id) // It came from a decoder.
	return sha256.Sum256(compact.Bytes())
}
