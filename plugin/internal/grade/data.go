package grade

import (
	"errors"
	"io"
	"os"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/internal/usertext"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
)

// caseData is a case's input or expected output, from the call or from a file.
type caseData struct {
	given bool
	from  io.ReaderAt
	size  int64
	// isText says to read it as UTF-8 with Unix line ends, however it was saved.
	isText bool
}

// open returns the file's data if one is named, and otherwise the text's, which may be nil.
func (g *grader) open(name string, text *string) (caseData, error) {
	if name == "" {
		if text == nil {
			return caseData{from: strings.NewReader("")}, nil
		}
		return caseData{given: true, from: strings.NewReader(*text), size: int64(len(*text))}, nil
	}
	file, err := g.host.Open(name)
	if err != nil {
		return caseData{}, err
	}
	info, err := file.Stat()
	if err == nil && info.Size() > maxData {
		err = refusal.TooLarge.Errorf("%s is over the limit of 1 GiB", inert.Line(name))
	}
	if err != nil {
		return caseData{}, errors.Join(err, file.Close())
	}
	return caseData{true, file, info.Size(), g.TextFiles}, nil
}

func (g *grader) checkData(name string) error {
	d, err := g.open(name, nil)
	d.close()
	return err
}

func (d caseData) close() {
	if file, isFile := d.from.(*os.File); isFile {
		_ = file.Close()
	}
}

func (d caseData) reader() io.Reader {
	content := io.NewSectionReader(d.from, 0, d.size)
	if d.isText {
		return &unixLines{from: usertext.Reader(content)}
	}
	return content
}

// unixLines ends each line with a line feed alone.
type unixLines struct {
	from        io.Reader
	afterReturn bool
}

func (u *unixLines) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !u.afterReturn {
			kept = append(kept, b)
		}
		u.afterReturn = b == '\r'
	}
	return len(kept), err
}
