package plugin

import (
	"cmp"
	"context"
	"io/fs"
	"strings"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

// ListFolder describes what programs can read in a folder of the workspace, without following the links in it. It
// returns the first limit of the entries whose names sort after a given one. Its error is always an *Error.
func (s *Session) ListFolder(
	ctx context.Context, from Origin, path, after string, limit int,
) (entries []fs.FileInfo, err error) {
	list := func(_ context.Context, view workspace.View, path string, _ *audit.Record) (_ int64, err error) {
		entries, err = view.List(path, after, max(limit, 1))
		return 0, err
	}
	err = s.transfer(ctx, from, "file_list", cmp.Or(strings.TrimRight(path, "/"), "."), list)
	return entries, err
}

// RemoveFile removes a file, a link or an empty folder of the workspace, under the rules of save_to, and returns its
// full path. Its error is always an *Error.
func (s *Session) RemoveFile(ctx context.Context, from Origin, path string) (removed string, err error) {
	remove := func(ctx context.Context, view workspace.View, path string, record *audit.Record) (_ int64, err error) {
		header := journal.Header{ID: newRunID(), Tool: "file_delete", Label: inert.Line(path), Caller: s.caller()}
		tracker := s.changes.Begin(view, header)
		defer tracker.FinishIn(record)
		removed, err = view.Remove(path, func(real string) error {
			return tracker.Before(ctx, protocol.Change{Op: protocol.Remove, Path: real})
		})
		tracker.Made()
		return 0, err
	}
	err = s.transfer(ctx, from, "file_delete", strings.TrimRight(path, "/"), remove)
	return removed, err
}
