package main

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/glovebox-sh/glovebox/cmd/glovebox/internal/batch"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

type reportFlags struct {
	passAt     []int
	json       bool
	csv, junit string
}

func reportCommand() *cobra.Command {
	var own reportFlags
	cmd := &cobra.Command{
		Use:   "report FILE...",
		Short: "Sum up the answers of batch or grade",
		Long: `Merge files of answers, and print their verdicts and mean score. An answer
with an error from glovebox counts as a failure, and is reported.`,
		Example: `  glovebox report --pass-at 1,10 shard-*.jsonl
  glovebox report --csv marks.csv answers.jsonl`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, files []string) error { return own.run(files) },
	}
	f := cmd.Flags()
	f.IntSliceVar(&own.passAt, "pass-at", nil, "estimate pass@`K` over the answers' tasks (repeatable, or with commas)")
	f.BoolVar(&own.json, "json", false, "print the summary as JSON")
	f.StringVar(&own.csv, "csv", "", "write a row for each answer to `FILE`")
	f.StringVar(&own.junit, "junit", "", "write a JUnit report to `FILE`")
	return cmd
}

// A report is what the command prints.
type report struct {
	batch.Summary
	Tasks  int             `json:"tasks,omitempty"`
	PassAt map[int]float64 `json:"passAt,omitempty"`
}

func (f reportFlags) run(paths []string) (err error) {
	if len(f.passAt) > 0 && slices.Min(f.passAt) < 1 {
		return errors.New("--pass-at must be 1 or more")
	}
	var inputs []*os.File
	for _, path := range paths {
		if isOpen(path, inputs) {
			return fmt.Errorf("%s is named twice, which would count its answers twice", inert.Line(path))
		}
		in, err := openInput([]string{path}, "the answers")
		if err != nil {
			return err
		}
		inputs = append(inputs, in)
	}
	files, err := createReportFiles(f.junit, f.csv, inputs...)
	if err != nil {
		return err
	}
	total, tasks := report{PassAt: map[int]float64{}}, batch.Tasks{}
	for _, in := range inputs {
		err = errors.Join(err, batch.Read(in, in.Name(), func(o batch.Outcome) {
			total.Add(o)
			tasks.Add(o)
			files.add(o)
		}))
	}
	if err = errors.Join(err, files.close()); err != nil {
		return err
	}
	for _, k := range f.passAt {
		if total.PassAt[k], err = tasks.PassAt(k); err != nil {
			return err
		}
		total.Tasks = len(tasks)
	}
	if f.json {
		return printJSON(total)
	}
	text := fmt.Sprintf("%s\nmean score: %.4f\n", &total.Summary, total.Score)
	for _, k := range f.passAt {
		text += fmt.Sprintf("pass@%d: %.4f over %d tasks\n", k, total.PassAt[k], total.Tasks)
	}
	if total.Errors > 0 {
		text += "errors count as failures, and --resume runs them again; the first: " +
			inert.Line(total.FirstError) + "\n"
	}
	_, err = fmt.Print(text)
	return err
}

// reportFiles are the reports that flags have asked for.
type reportFiles []interface {
	Add(batch.Outcome)
	Close() error
}

func createReportFiles(junit, csv string, inUse ...*os.File) (files reportFiles, err error) {
	if junit != "" {
		file, err := createOutput("--junit", junit, inUse)
		if err != nil {
			return nil, err
		}
		tests, err := batch.NewJUnit(file)
		if err != nil {
			return nil, err
		}
		files, inUse = append(files, tests), append(inUse, file)
	}
	if csv != "" {
		file, err := createOutput("--csv", csv, inUse)
		if err != nil {
			return nil, errors.Join(err, files.close())
		}
		files = append(files, batch.NewCSV(file))
	}
	return files, nil
}

func (files reportFiles) add(o batch.Outcome) {
	for _, file := range files {
		file.Add(o)
	}
}

func (files reportFiles) close() (err error) {
	for _, file := range files {
		err = errors.Join(err, file.Close())
	}
	return err
}

func createOutput(flag, path string, inUse []*os.File) (*os.File, error) {
	if isOpen(path, inUse) {
		return nil, wouldOverwrite(flag, path)
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", flag, err)
	}
	return file, nil
}

func wouldOverwrite(flag, path string) error {
	return fmt.Errorf("%s %s would overwrite the calls or their answers; name another file", flag, path)
}

// isOpen reports whether path is a regular file, and one of files.
func isOpen(path string, files []*os.File) bool {
	existing, err := os.Stat(path)
	return err == nil && existing.Mode().IsRegular() && slices.ContainsFunc(files, func(file *os.File) bool {
		other, err := file.Stat()
		return err == nil && os.SameFile(existing, other)
	})
}
