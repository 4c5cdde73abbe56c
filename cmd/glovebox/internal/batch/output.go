package batch

import (
	"errors"
	"fmt"
	"io"
	"os"
)

// An Output is where a batch writes its answers. In a file, it loses none that an earlier batch left there, until it
// has something to put in their place.
type Output struct {
	file *os.File
	// errorsOnly holds the answers while all are errors, if file still has an earlier batch's.
	errorsOnly *os.File
	// earlier is set for a batch that resumes.
	earlier *resumeState
}

// Stream returns an Output that only writes to file, such as stdout.
func Stream(file *os.File) *Output { return &Output{file: file} }

// OpenOutput opens and locks a file of answers, to replace them or with resume to go on with them.
func OpenOutput(path string, resume bool) (o *Output, err error) {
	flags := os.O_RDWR
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		if resume {
			return nil, fmt.Errorf("--resume cannot read %s back, since it is not a regular file", path)
		}
		flags = os.O_WRONLY
	}
	file, err := os.OpenFile(path, flags|os.O_CREATE, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write --output: %w", err)
	}
	if o = Stream(file); flags == os.O_WRONLY {
		return o, nil
	}
	// A batch that has just finished may have put a new file in the place of the one that we opened.
	inUse := lockedByAnother(file)
	opened, _ := file.Stat()
	current, err := os.Stat(path)
	switch {
	case err != nil:
	case inUse || !os.SameFile(opened, current):
		err = fmt.Errorf("another batch is writing %s; wait for it, or name another --output", path)
	case resume:
		o.earlier, err = readResumeState(file)
	case current.Size() > 0:
		o.errorsOnly, err = os.CreateTemp("", "glovebox-batch-")
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return o, nil
}

// File returns the file that the answers go to.
func (o *Output) File() *os.File { return o.file }

// Untouched reports whether the file still holds only what an earlier batch wrote, since no line has had a result.
func (o *Output) Untouched() bool { return o.errorsOnly != nil }

func (o *Output) Write(text []byte) (int, error) {
	if o.Untouched() {
		return o.errorsOnly.Write(text)
	}
	return o.file.Write(text)
}

// replaceOld lets this batch's answers take the place of the file's old ones.
func (o *Output) replaceOld() error {
	if !o.Untouched() {
		return nil
	}
	held := o.errorsOnly
	defer discard(held)
	o.errorsOnly = nil
	if err := o.file.Truncate(0); err != nil {
		return err
	}
	_, rewindErr := held.Seek(0, io.SeekStart)
	_, err := io.Copy(o.file, held)
	return errors.Join(rewindErr, err)
}

// Close closes the file. After a batch that resumed, it reports the earlier answers that still stand, and removes
// those that have been replaced.
func (o *Output) Close(report func(Outcome)) error {
	if o.Untouched() {
		discard(o.errorsOnly)
	}
	if o.earlier != nil {
		return o.earlier.finish(o.file, report)
	}
	return o.file.Close()
}
