package grade

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/tail"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

// A checker and an interactor are both what the Kattis package format calls an output validator, and are called so.
const (
	accepted = 42
	rejected = 43

	inputFile, answerFile, feedback = "case/input", "case/answer", "feedback/"
	// validatorTime is what one has beyond the submission's time.
	validatorTime = time.Minute
)

var messageFiles = []string{feedback + "teammessage.txt", feedback + "judgemessage.txt", feedback + "judgeerror.txt"}

func (g *grader) role() string {
	if g.Interactor != nil {
		return "interactor"
	}
	return "checker"
}

// runValidated runs the submission with its output joined to the validator's input, and for an interactor the other way
// too.
func (g *grader) runValidated(ctx context.Context, p Program, c Case, input, answer caseData) (result.Case, error) {
	args := slices.Concat([]string{inputFile, answerFile, feedback}, c.ValidatorFlags)
	v := g.validator.program(g.settings.Memory, args)
	v.Files = maps.Clone(v.Files)
	var inputErr, answerErr error
	v.Files[inputFile], inputErr = io.ReadAll(input.reader())
	v.Files[answerFile], answerErr = io.ReadAll(answer.reader())
	if err := errors.Join(inputErr, answerErr); err != nil {
		return result.Case{}, err
	}
	v.Files[messageFiles[1]] = nil // It makes the folder.
	messages := &tail.Buffer{}
	v.Timeout, v.MaxOutput, v.Collect = p.Timeout+validatorTime, maxData, messageFiles

	output, toValidator := io.Pipe()
	replies, toSubmission := io.Pipe()
	p.Stdout = io.MultiWriter(p.Stdout, ignoreErrors{toValidator})
	v.Stdin, v.Stdout, v.Stderr, v.InputFile = output, messages, messages, g.Interactor == nil
	if g.Interactor != nil {
		p.Stdin, p.InputFile, v.Stdout, v.Unbuffered = replies, false, ignoreErrors{toSubmission}, true
	}
	// Each learns of the other's end only from us. So the one that fails first is the cause, and the other is stopped.
	submission := &side{Program: p, after: func(end Ended) bool {
		_, _ = toValidator.Close(), replies.Close()
		return caseOf(end).Verdict != result.Passed
	}}
	validator := &side{Program: v, after: func(end Ended) bool {
		_, _ = toSubmission.Close(), output.Close()
		return !end.exitedWith(accepted)
	}}
	if err := runPair(ctx, g.host, submission, validator); err != nil {
		return result.Case{}, err
	}
	if err := errors.Join(missingCommand(submission.end, p), missingCommand(validator.end, v)); err != nil {
		return result.Case{}, err
	}

	outcome, message := g.submissionCase(submission.end), ""
	for _, name := range messageFiles {
		message += " " + string(validator.end.Collected[name])
	}
	if message = strings.TrimSpace(message); message == "" {
		message = messages.String()
	}
	message = inert.LineOf(message, 2000)
	switch {
	case outcome.Verdict != result.Passed && submission.first:
	case validator.end.exitedWith(rejected):
		outcome.Verdict, outcome.Difference = result.WrongOutput, message
		if message == "" {
			outcome.Difference = "the " + g.role() + " rejected it"
		}
	case !validator.end.exitedWith(accepted):
		ending := caseOf(validator.end).Summary()
		if validator.end.exitedWith(0) {
			ending = "exit code: 0"
		}
		return result.Case{}, refusal.Invalid.Errorf("on case %s the %s did not exit with 42 to accept or 43 to "+
			"reject (%s): %s", inert.Line(c.Name), g.role(), ending, message)
	}
	return outcome, nil
}
