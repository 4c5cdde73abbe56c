package broker

import (
	"errors"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/hostpath"
)

// newEntry resolves a name that is to be made.
func (r *request) newEntry(l location, isFolder bool) (*place, error) {
	p, err := r.entry(l)
	switch {
	case err != nil:
		return nil, r.reportMissing(err)
	case p.exists():
		return nil, unix.EEXIST
	case p.slash != "" && !isFolder:
		return nil, unix.ENOENT
	}
	return p, nil
}

// checkEntry is checkWritable for making, moving or removing the name p.
func (r *request) checkEntry(p *place) (zone, error) {
	zone, folder := r.folderZone(p.path), &place{folder: p.folder, name: ".", path: p.path}
	if hostpath.WithinAsWritten("/proc", p.path) {
		return zone, unix.ENOENT // Nothing can be made there, outside either.
	}
	return zone, r.checkWritable(folder, zone, p.folderAccess())
}

// folderAccess asks the kernel whether the names in p's folder may be changed.
func (p *place) folderAccess() error { return unix.Faccessat(p.folder, ".", unix.W_OK|unix.X_OK, 0) }

func (p *place) isForbidden() bool { return errors.Is(p.folderAccess(), unix.EACCES) }

// makeEntry makes something new at p. In a scratch folder it leaves that to the kernel, unless always is set.
func (r *request) makeEntry(p *place, change protocol.Change, always bool, call func() error) error {
	zone, err := r.checkEntry(p)
	if err != nil {
		return err
	}
	if zone == scratch && !always && !r.escapesLandlock {
		return errContinue
	}
	return r.change(p, zone, change, func() error { return r.withUmask(call) })
}

func (r *request) mkdir(l location, mode uint32) error {
	p, err := r.newEntry(l, true)
	if err != nil {
		return err
	}
	change := protocol.Change{Op: protocol.Mkdir, Path: p.path, Mode: mode & 0o1777}
	return r.makeEntry(p, change, false, func() error { return unix.Mkdirat(p.folder, p.name, mode) })
}

func (r *request) mknod(l location, mode uint32) error {
	switch mode &= 0xffff; mode & unix.S_IFMT {
	case 0:
		mode |= unix.S_IFREG
	case unix.S_IFREG, unix.S_IFIFO, unix.S_IFSOCK:
	case unix.S_IFCHR, unix.S_IFBLK, unix.S_IFDIR:
		return unix.EPERM
	default:
		return unix.EINVAL
	}
	p, err := r.newEntry(l, false)
	if err != nil {
		return err
	}
	change := protocol.Change{Op: protocol.Create, Path: p.path, Mode: mode &^ setID}
	call := func() error { return unix.Mknodat(p.folder, p.name, change.Mode, 0) }
	return r.makeEntry(p, change, mode&setID != 0, call)
}

func (r *request) symlink(address uint64, l location) error {
	target, err := r.readString(address)
	if err != nil {
		return err
	}
	if target == "" {
		return unix.ENOENT
	}
	p, err := r.newEntry(l, false)
	if err != nil {
		return err
	}
	change := protocol.Change{Op: protocol.Symlink, Path: p.path, From: target}
	return r.makeEntry(p, change, false, func() error { return unix.Symlinkat(target, p.folder, p.name) })
}

func (r *request) link(source, l location, flags uint32) error {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	if source.flags = flags & unix.AT_EMPTY_PATH; flags&unix.AT_SYMLINK_FOLLOW == 0 {
		source.flags |= unix.AT_SYMLINK_NOFOLLOW
	}
	from, err := r.file(source)
	if err != nil {
		return err
	}
	if !from.exists() {
		return unix.ENOENT
	}
	p, err := r.newEntry(l, false)
	if err != nil {
		return err
	}
	zone, err := r.checkEntry(p)
	switch {
	case err != nil:
		return err
	case zone != r.zoneOf(from.path):
		return unix.EXDEV // Otherwise the file could be written under a name that nobody watches.
	case zone == scratch:
		return errContinue
	case from.is(unix.S_IFDIR):
		return unix.EPERM
	case from.nameless && !from.unlinked():
		return unix.ENOENT // Its other names are unknown, and one may be protected.
	}
	name, err := r.pin(from)
	if err != nil {
		return err
	}
	change := protocol.Change{Op: protocol.Link, Path: p.path}
	if !from.nameless {
		change.From = from.path
	}
	r.source = from
	return r.change(p, zone, change, func() error {
		err := unix.Linkat(r.procSelfFD, name, p.folder, p.name, unix.AT_SYMLINK_FOLLOW)
		if err == nil {
			r.addAlias(&from.stat, from.path)
			r.addAlias(&from.stat, p.path)
			if from.nameless || r.writing[from.path] {
				r.noteWriter(p)
			}
		}
		return err
	})
}

func (r *request) remove(l location, flags uint32) error {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return unix.EINVAL
	}
	p, err := r.entry(l)
	if err != nil {
		return err
	}
	call := func() error { return unix.Unlinkat(p.folder, p.name+p.slash, int(flags)) }
	// Programs such as git try to remove folders just in case. A call that fails anyway must not count as a denial.
	wantsFolder, isFolder := flags != 0, p.is(unix.S_IFDIR)
	switch {
	case p.isDots(), p.slash != "" && !wantsFolder:
		return call() // It fails.
	case !p.exists():
		return unix.ENOENT
	case isFolder && p.isForbidden(): // The kernel finds that first.
	case isFolder && !wantsFolder:
		return unix.EISDIR
	case isFolder && p.hasEntries():
		return unix.ENOTEMPTY
	}
	zone, err := r.checkEntry(p)
	switch {
	case err != nil:
		return err
	case r.holdsRoot(p):
		return r.refuse(p.path, unix.EBUSY)
	case zone == scratch:
		return errContinue
	}
	r.noteRemoval(p)
	return r.change(p, zone, protocol.Change{Op: protocol.Remove, Path: p.path}, call)
}

// holdsRoot reports whether moving p would take a zone away from its path.
func (b *Broker) holdsRoot(p *place) bool {
	return slices.ContainsFunc(b.roots, func(root root) bool { return hostpath.WithinAsWritten(p.path, root.path) })
}

func (r *request) rename(source, l location, flags uint32) error {
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return unix.EINVAL // As on a file system that has no whiteouts, which are devices.
	}
	from, fromErr := r.entry(source)
	if from == nil {
		return fromErr
	}
	p, err := r.entry(l)
	if p == nil {
		return r.reportMissing(err)
	}
	call := func() error {
		return unix.Renameat2(from.folder, from.name+from.slash, p.folder, p.name+p.slash, uint(flags))
	}
	switch {
	case mountOf(from.folder) != mountOf(p.folder):
		return unix.EXDEV
	case from.isDots(), p.isDots():
		return call() // It fails.
	case fromErr != nil:
		return fromErr
	case err != nil && from.exists():
		return err
	}
	if err := renameFailure(from, p, flags); err != nil {
		return err
	}
	// Renaming a file to another of its names does nothing, unless a file system that ignores case has only the one.
	if inodeOf(&from.stat) == inodeOf(&p.stat) && (from.path == p.path || p.stat.Nlink > 1 && !p.is(unix.S_IFDIR)) {
		return nil
	}
	fromZone, err := r.checkEntry(from)
	if err != nil {
		return err
	}
	zone, err := r.checkEntry(p)
	switch {
	case err != nil:
		return err
	case zone != fromZone:
		return unix.EXDEV
	case r.holdsRoot(from):
		return r.refuse(from.path, unix.EBUSY)
	case r.holdsRoot(p):
		return r.refuse(p.path, unix.EBUSY)
	case zone == scratch:
		return errContinue
	}
	change := protocol.Change{Op: protocol.Rename, Path: p.path, From: from.path}
	if flags == unix.RENAME_EXCHANGE {
		change.Op = protocol.Exchange
	}
	r.source = from
	r.noteRemoval(from)
	r.noteRemoval(p)
	return r.change(p, zone, change, call)
}

func mountOf(folder int) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(folder, "", unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id
}

// renameFailure returns why a rename fails in any case, in the kernel's order. It leaves permissions to checkEntry.
func renameFailure(from, to *place, flags uint32) error {
	exchange, movesFolder := flags == unix.RENAME_EXCHANGE, from.is(unix.S_IFDIR)
	switch {
	case !from.exists(), exchange && !to.exists():
		return unix.ENOENT
	case flags == unix.RENAME_NOREPLACE && to.exists():
		return unix.EEXIST
	case exchange && to.slash != "" && !to.is(unix.S_IFDIR),
		!movesFolder && (from.slash != "" || !exchange && to.slash != ""):
		return unix.ENOTDIR
	case hostpath.WithinAsWritten(from.path, path.Dir(to.path)),
		exchange && hostpath.WithinAsWritten(to.path, path.Dir(from.path)):
		return unix.EINVAL
	case hostpath.WithinAsWritten(to.path, path.Dir(from.path)):
		return unix.ENOTEMPTY
	case exchange, !to.exists(), inodeOf(&from.stat) == inodeOf(&to.stat), from.isForbidden(), to.isForbidden():
	case movesFolder && !to.is(unix.S_IFDIR):
		return unix.ENOTDIR
	case !movesFolder && to.is(unix.S_IFDIR):
		return unix.EISDIR
	case movesFolder && to.hasEntries():
		return unix.ENOTEMPTY
	}
	return nil
}
