//go:build linux && !amd64

package broker

func (r *request) performOlder() error { return errContinue }
