package inert

// maxError is the most characters of an Error. It leaves room for a sandbox's last words, such as a traceback.
const maxError = 8192

// Error returns an error that wraps err, and whose message is err's as one inert line. It returns nil for nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return lineError{err}
}

type lineError struct{ err error }

func (e lineError) Error() string { return LineOf(e.err.Error(), maxError) }

func (e lineError) Unwrap() error { return e.err }
