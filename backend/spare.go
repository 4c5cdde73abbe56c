package backend

import (
	"io/fs"
	"os"
	"slices"
	"time"
)

// A spare is a sandbox that was started ahead.
type spare struct {
	Process // nil if the start failed
	mounts  pins
	ready   chan struct{} // closed once the two above are set

	spec    Spec
	started time.Time
	expiry  *time.Timer
}

func (s *spare) Spare() time.Time { return s.started }

// end closes a spare that nobody will use.
func (s *spare) end() error {
	<-s.ready
	s.mounts.release()
	if s.Process == nil {
		return nil
	}
	return s.Close()
}

// pins records which file each mount's path named when a sandbox started. A file
// that has been replaced since is not the one that the sandbox shows or protects.
type pins []pin

type pin struct {
	path string
	info fs.FileInfo
	// inode tells the file from a later one that was given the same number.
	inode inode
}

func pinMounts(spec Spec) pins {
	mounts := spec.Mounts
	if spec.Home != "" {
		mounts = append(slices.Clip(mounts), Mount{Path: spec.Home})
	}
	all := make(pins, len(mounts))
	for i, m := range mounts {
		info, _ := os.Lstat(m.Path)
		os.SameFile(info, info) // Windows reads a file's id only when first asked.
		all[i] = pin{m.Path, info, markInode(m.Path)}
	}
	return all
}

// current reports whether every path still names the same file.
func (all pins) current() bool {
	for _, p := range all {
		if now, err := os.Lstat(p.path); err != nil || !os.SameFile(p.info, now) || !p.inode.isAt(p.path) {
			return false
		}
	}
	return true
}

func (all pins) release() {
	for _, p := range all {
		p.inode.release()
	}
}
