package plugin

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/glovebox-sh/glovebox/internal/inert"
	"github.com/glovebox-sh/glovebox/plugin/internal/audit"
	"github.com/glovebox-sh/glovebox/plugin/internal/journal"
	"github.com/glovebox-sh/glovebox/plugin/internal/refusal"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace"
)

const maxUpload = 1 << 30

// ReadFile opens a file of the workspace, or one of the session's spill files or figures, for as long as use runs. path
// is relative to the workspace, or is as a result gave it. Its error is always an *Error.
func (s *Session) ReadFile(ctx context.Context, from Origin, path string, use func(io.ReadSeeker)) error {
	get := func(ctx context.Context, view workspace.View, path string, _ *audit.Record) (int64, error) {
		file, err := view.Open(path)
		if err != nil {
			return 0, err
		}
		defer file.Close()
		content := &countingReader{ctx: ctx, from: file}
		use(struct {
			io.Reader
			io.Seeker
		}{content, file})
		return content.size, nil
	}
	return s.transfer(ctx, from, "file_get", path, get)
}

// WriteFile saves up to 1 GiB as a file of the workspace, under the rules of save_to. It returns the file's full path,
// and "create" or "update". Its error is always an *Error, and leaves the workspace as it was.
func (s *Session) WriteFile(
	ctx context.Context, from Origin, path string, content io.Reader,
) (saved, operation string, err error) {
	put := func(ctx context.Context, view workspace.View, path string, record *audit.Record) (int64, error) {
		header := journal.Header{ID: newRunID(), Tool: "file_put", Label: inert.Line(path), Caller: s.caller()}
		file, err := s.changes.Begin(view, header).Save(ctx, path, record)
		if err != nil {
			return 0, err
		}
		defer file.Abort()
		source := &countingReader{ctx: ctx, from: io.LimitReader(content, maxUpload+1)}
		switch _, err = io.Copy(file, source); {
		case source.size > maxUpload:
			return 0, refusal.TooLarge.Errorf("the file is over the limit of 1 GiB; send it in parts")
		case err == nil:
			saved, operation, err = file.Commit()
		case errors.Is(err, source.err):
			return 0, refusal.Invalid.Errorf("the file did not arrive whole, so nothing was saved: %w", err)
		}
		if _, coded := errors.AsType[*refusal.Error](err); coded {
			return 0, err
		} else if err != nil {
			return 0, refusal.Unavailable.Errorf("the file could not be saved: %w", err)
		}
		return source.size, nil
	}
	err = s.transfer(ctx, from, "file_put", path, put)
	return saved, operation, err
}

// A fileOperation acts on the file at an absolute path, and returns how many bytes it read or wrote.
type fileOperation func(ctx context.Context, view workspace.View, path string, record *audit.Record) (int64, error)

// transfer does what all work on a file shares: the audit log, and the policy for the path.
func (s *Session) transfer(ctx context.Context, from Origin, tool, path string, operate fileOperation) error {
	ctx, leave, err := s.enter(ctx)
	if err != nil {
		return err
	}
	defer leave()
	record := s.audit.NewRecord(from, audit.Line{Tool: tool, Mode: s.config.Policy.Lower("")})
	record.SetPath(path)
	if err := record.Start(); err != nil {
		return failed(ctx, record, err)
	}

	var size int64
	view, absolute, err := s.transferView(path)
	if err == nil {
		size, err = operate(ctx, view, absolute, record)
	}
	if err == nil {
		record.End(audit.Outcome{Status: "ok", Bytes: size})
		return nil
	}
	switch _, coded := errors.AsType[*refusal.Error](err); {
	case ctx.Err() != nil:
		err = refusal.Cancelled.Wrap(err)
	case coded:
	case errors.Is(err, fs.ErrNotExist):
		err = refusal.NotFound.Errorf("there is no file %s", absolute)
	case errors.Is(err, fs.ErrPermission):
		err = refusal.Denied.Wrap(err)
	default:
		err = refusal.Invalid.Wrap(err)
	}
	return failed(ctx, record, inert.Error(err))
}

// transferView returns a View of the workspace or of the outputs, whichever path lies in, and path made absolute.
func (s *Session) transferView(path string) (workspace.View, string, error) {
	if path == "" || strings.HasSuffix(path, "/") || strings.ContainsRune(path, 0) || len(path) > 4096 {
		return workspace.View{}, "", refusal.Invalid.Errorf("%.300q does not name a file", path)
	}
	view, err := s.view(nil, s.config.Policy.Lower(""))
	if err != nil {
		return workspace.View{}, "", err
	}
	outputs := s.outputs.Dir
	if s.config.Tenant != "" {
		outputs = filepath.Dir(outputs) // It holds the tenant's earlier sessions too.
	}
	return view.ForTransfer(path, outputs)
}

// A countingReader counts what is read, and ends with its context.
type countingReader struct {
	ctx  context.Context
	from io.Reader
	size int64
	err  error
}

func (r *countingReader) Read(p []byte) (n int, err error) {
	if n, r.err = r.from.Read(p); r.ctx.Err() != nil && (r.err == nil || errors.Is(r.err, io.EOF)) {
		n, r.err = 0, r.ctx.Err()
	}
	r.size += int64(n)
	return n, r.err
}
