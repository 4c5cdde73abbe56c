package outputs

import (
	"bytes"
	"context"
	"io"
	"os"
	"regexp"
	"slices"
)

// longestMatch is how much of what came before is searched again with each piece of output.
const longestMatch = 8 << 10

// Search reports whether pattern matches what is unread, or what is written before ended is closed. It returns as soon
// as it does or ctx ends, however slow the pattern is.
func (c Capture) Search(ctx context.Context, pattern *regexp.Regexp, ended <-chan struct{}) bool {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	// The newest output is searched beside the backlog, and does not wait for it.
	sources := slices.Concat(c.Stdout.follow(ctx, ended), c.Stderr.follow(ctx, ended))
	results := make(chan bool, len(sources))
	for _, source := range sources {
		go func() { results <- matches(ctx, pattern, source) }()
	}
	for range sources {
		select {
		case found := <-results:
			if found {
				return true
			}
		case <-ctx.Done():
			return false
		}
	}
	return false
}

func matches(ctx context.Context, pattern *regexp.Regexp, source io.Reader) bool {
	window, kept := make([]byte, longestMatch+32<<10), 0
	for ctx.Err() == nil {
		n, err := source.Read(window[kept:])
		if n > 0 && pattern.Match(window[:kept+n]) {
			return true
		} else if err != nil {
			break
		}
		kept = copy(window, window[max(0, kept+n-longestMatch):kept+n])
	}
	return false
}

// follow returns readers that between them give all that is unread, and all that is written until ended or ctx ends.
func (s *Stream) follow(ctx context.Context, ended <-chan struct{}) []io.Reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	later, follower := io.Pipe()
	s.followers = append(s.followers, follower)
	go func() {
		select {
		case <-ended:
		case <-ctx.Done():
		}
		follower.Close()
		s.mu.Lock()
		defer s.mu.Unlock()
		s.followers = slices.DeleteFunc(s.followers, func(other *io.PipeWriter) bool { return other == follower })
	}()
	kept := s.unread.bytes()
	sources := []io.Reader{io.MultiReader(bytes.NewReader(kept), later)}
	// Only the spill file has the middle of a long backlog.
	if int64(len(kept)) < s.unread.size {
		if file, err := os.Open(s.spill.path()); err == nil {
			context.AfterFunc(ctx, func() { file.Close() })
			sources = append(sources, io.NewSectionReader(file, s.whole.size-s.unread.size, s.unread.size))
		}
	}
	return sources
}
