package grade

import (
	"io"
	"sync"
)

// A channelEnd carries a program's end of the channel, or nil if the program has ended before that came.
type channelEnd struct {
	once sync.Once
	conn chan io.ReadWriteCloser
}

func (c *channelEnd) offer(conn io.ReadWriteCloser) {
	taken := false
	c.once.Do(func() {
		c.conn <- conn
		taken = true
	})
	if !taken && conn != nil {
		_ = conn.Close()
	}
}

// join first sends the judge one byte. With it goes the submission's own socket, where that can cross, which halves the
// cost of a call. Otherwise join copies both ways until either ends.
func join(submission, judge io.ReadWriteCloser) {
	if judge != nil && handOver(submission, judge) {
		_, _ = submission.Close(), judge.Close()
		return
	} else if judge != nil {
		_, _ = judge.Write([]byte{0})
	}
	relay := func(to, from io.ReadWriteCloser) {
		if to == nil {
			return
		}
		if from != nil {
			_, _ = io.Copy(to, from)
		}
		_ = to.Close()
	}
	go relay(submission, judge)
	relay(judge, submission)
}
