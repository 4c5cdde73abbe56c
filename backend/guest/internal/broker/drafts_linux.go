package broker

import (
	"bytes"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

// maxDrafts is how many may be open at once. Past that, the oldest is forgotten.
const maxDrafts = 16

// A draft is a file in memory that the program writes in place of one whose content the host has to judge.
type draft struct {
	// fd can only read.
	fd   int
	sent protocol.Draft
}

// startDraft makes a draft for a path, and makes it the result of the call.
func (r *request) startDraft(file string) error {
	if r.openFlags == 0 {
		return unix.EACCES // The call does not open the file, so it has no content to judge.
	}
	memory, err := r.closeLater(unix.MemfdCreate("draft", unix.MFD_CLOEXEC))
	if err != nil {
		return err
	}
	reader, err := unix.Openat(r.procSelfFD, strconv.Itoa(memory), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	if len(r.drafts) == maxDrafts {
		_ = unix.Close(r.drafts[0].fd)
		r.drafts = r.drafts[1:]
	}
	r.drafts = append(r.drafts, &draft{fd: reader, sent: protocol.Draft{Path: file}})
	const kept = unix.O_ACCMODE | unix.O_APPEND
	r.result, err = unix.Openat(r.procSelfFD, strconv.Itoa(memory), r.openFlags&kept|unix.O_CLOEXEC, 0)
	return err
}

// sendDrafts gives the host what has been written to the drafts since it last heard, and drops the finished ones.
func (b *Broker) sendDrafts() {
	if b.run == nil {
		return
	}
	b.drafts = slices.DeleteFunc(b.drafts, func(d *draft) (finished bool) {
		// The kernel grants a read lease only if nothing can write to the file any more.
		if _, err := unix.FcntlInt(uintptr(d.fd), unix.F_SETLEASE, unix.F_RDLCK); err == nil {
			finished = true
			defer unix.Close(d.fd)
		}
		var stat unix.Stat_t
		if unix.Fstat(d.fd, &stat) != nil || stat.Size == 0 {
			return finished
		}
		content := make([]byte, min(stat.Size, protocol.MaxDraft+1))
		if n, err := unix.Pread(d.fd, content, 0); err == nil && !bytes.Equal(content[:n], d.sent.Content) {
			d.sent.Content = content[:n]
			b.flush()
			b.config.Host.Draft(d.sent)
		}
		return finished
	})
}
