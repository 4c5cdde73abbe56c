package batch

import (
	"errors"
	"fmt"
	"os"
)

// An Output is where a batch writes its answers. In a file, it loses none that an earlier batch left there, until it
// has something to put in their place.
type Output struct {
	file *os.File
	// hasOld says that file still holds an earlier batch's answers, which this batch's are to replace.
	hasOld bool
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
	default:
		o.hasOld = current.Size() > 0
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return o, nil
}

// File returns the file that the answers go to.
func (o *Output) File() *os.File { return o.file }

// Untouched reports whether the file still holds only what an earlier batch wrote, since no line has had a result.
func (o *Output) Untouched() bool { return o.hasOld }

// Close closes the file. After a batch that resumed, it reports the earlier answers that still stand, and removes
// those that have been replaced.
func (o *Output) Close(report func(Outcome)) error {
	if o.earlier != nil {
		return o.earlier.finish(o.file, report)
	}
	return o.file.Close()
}
