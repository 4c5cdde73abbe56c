//go:build !linux

package backend

// An inode has nothing to guard against here: APFS and NTFS do not reuse a file's id.
type inode struct{}

func markInode(string) inode   { return inode{} }
func (inode) isAt(string) bool { return true }
func (inode) release()         {}
