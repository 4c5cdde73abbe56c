//go:build linux && !amd64

package broker

func (r *request) performLegacy() error { return errContinue }
