package server

import "time"

func NewImpatient(options Options, patience time.Duration) *Server {
	options.clientTimeout = patience
	return New(options)
}

// Routes maps "METHOD pattern" to whether it needs no token.
func Routes() map[string]bool {
	all := map[string]bool{}
	for _, r := range routes() {
		all[r.method+" "+r.pattern] = r.access == public
	}
	return all
}

var Statuses = statuses

// Open counts the requests being served.
func (s *Server) Open() int64 { return s.requests.Load() }
