package batch

import (
	"encoding/csv"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// A CSV is a report for a spreadsheet, with a row for each answer.
type CSV struct {
	file *os.File
	rows *csv.Writer
}

// NewCSV starts a report in file.
func NewCSV(file *os.File) *CSV {
	c := &CSV{file, csv.NewWriter(file)}
	_ = c.rows.Write([]string{"id", "task", "verdict", "score", "passed", "total", "detail"}) // Close tells.
	return c
}

// Add adds the row of one line.
func (c *CSV) Add(o Outcome) {
	passed, total := o.Count()
	_ = c.rows.Write([]string{ // Close tells.
		cell(o.ID), cell(o.Task), cell(o.Status()), strconv.FormatFloat(o.Score, 'f', -1, 64),
		strconv.Itoa(passed), strconv.Itoa(total), cell(o.Detail()),
	})
}

// cell keeps a spreadsheet from taking text for a formula, even one that splits rows at semicolons.
func cell(text string) string {
	parts := strings.Split(inert.LineOf(text, 4096), ";")
	for i, part := range parts {
		if strings.IndexAny(strings.TrimLeft(part, ` "`), "=+-@") == 0 {
			parts[i] = "'" + part
		}
	}
	return strings.Join(parts, ";")
}

// Close finishes the report, and closes its file.
func (c *CSV) Close() error {
	c.rows.Flush()
	return errors.Join(c.rows.Error(), c.file.Close())
}
