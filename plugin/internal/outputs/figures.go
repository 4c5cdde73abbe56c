package outputs

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/fileowner"
	"github.com/glovebox-sh/glovebox/plugin/internal/result"
)

const pngSignature = "\x89PNG\r\n\x1a\n"

// Figures stores the pictures of one run as they arrive.
type Figures struct {
	store *Store
	owner fileowner.Owner
	all   []*figure
}

type figure struct {
	number, size int
	file         *file
	err          error
}

// NewFigures returns Figures whose files belong to owner. Finish must be called.
func (s *Store) NewFigures(owner fileowner.Owner) *Figures { return &Figures{store: s, owner: owner} }

// Write adds a part to the picture of that number. Pictures come in order.
func (f *Figures) Write(number int, part []byte) {
	if len(f.all) == 0 || f.all[len(f.all)-1].number != number {
		next := &figure{number: number, err: errors.New("it is not a PNG")}
		if bytes.HasPrefix(part, []byte(pngSignature)) {
			next.file, next.err = f.store.create("figure.png", f.owner)
		}
		f.all = append(f.all, next)
	}
	current := f.all[len(f.all)-1]
	if current.size += len(part); current.size > protocol.MaxFigureBytes {
		current.err = fmt.Errorf("it is over the limit of %dMiB; draw it smaller", protocol.MaxFigureBytes>>20)
	}
	if current.err == nil {
		current.err = current.file.write(part)
	}
}

// Finish returns the pictures that were stored whole, and a note for each of the others.
func (f *Figures) Finish() (stored []result.Figure, notes []string) {
	for _, each := range f.all {
		if each.file != nil {
			each.file.finish(each.err == nil)
		}
		if each.err != nil {
			notes = append(notes, fmt.Sprintf("figure %d was left out: %v", each.number+1, each.err))
		} else {
			stored = append(stored, result.Figure{Path: each.file.path(), MimeType: "image/png"})
		}
	}
	return stored, notes
}
