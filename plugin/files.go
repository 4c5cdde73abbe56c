package plugin

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/glovebox-sh/glovebox/internal/hostpath"
	"github.com/glovebox-sh/glovebox/plugin/internal/workspace/hostfs"
	"github.com/glovebox-sh/glovebox/policy"
)

const maxUpload = 1 << 30

// ReadFile opens a file of the workspace, or one of the session's spill files or
// figures, for as long as use runs. path is relative to the workspace, or is as
// a result gave it. Its error is always an *Error.
func (s *Session) ReadFile(ctx context.Context, path string, use func(io.ReadSeeker)) error {
	return s.transfer(ctx, "file_get", path, func(ctx context.Context, at *place, path string) (int64, error) {
		file, err := hostfs.Open(at.files, path)
		if err != nil {
			return 0, err
		}
		defer file.Close()
		content := &flow{ctx: ctx, from: file}
		use(struct {
			io.Reader
			io.Seeker
		}{content, file})
		return content.size, nil
	})
}

// WriteFile saves up to 1 GiB as a file of the workspace, under the rules of
// save_to. It returns the file's full path, and "create" or "update". Its error
// is always an *Error, and leaves the workspace as it was.
func (s *Session) WriteFile(ctx context.Context, path string, content io.Reader) (saved, operation string, err error) {
	err = s.transfer(ctx, "file_put", path, func(ctx context.Context, at *place, path string) (int64, error) {
		file, err := hostfs.Create(at.files, path, at.owner)
		if err != nil {
			return 0, err
		}
		defer file.Abort()
		source := &flow{ctx: ctx, from: io.LimitReader(content, maxUpload+1)}
		switch _, err = io.Copy(file, source); {
		case source.size > maxUpload:
			return 0, refuse("too_large", "the file is over the limit of 1 GiB; send it in parts")
		case err == nil:
			saved, operation, err = file.Commit()
		case errors.Is(err, source.err):
			return 0, refuse("invalid", "the file did not arrive whole, so nothing was saved: %w", err)
		}
		if err != nil {
			return 0, refuse("unavailable", "the file could not be saved: %w", err)
		}
		return source.size, nil
	})
	return saved, operation, err
}

// transfer does what the two directions share: the audit log, and the policy for the path.
func (s *Session) transfer(ctx context.Context, tool, path string, move func(context.Context, *place, string) (int64, error)) error {
	if !s.enter() {
		return refuse("unavailable", "glovebox is shutting down")
	}
	defer s.active.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	record := s.newRecord(tool)
	record.Tool, record.Mode = tool, s.config.Policy.Lower("")
	record.setPath(path)
	if err := record.start(); err != nil {
		return err
	}
	var size int64
	at, err := s.locate(nil, record.Mode)
	if err == nil {
		path, err = s.confine(at, path)
	}
	if err == nil {
		size, err = move(ctx, at, path)
	}
	if err == nil {
		record.end(outcome{Status: "ok", Bytes: size})
		return nil
	}
	failure, coded := errors.AsType[*Error](err)
	switch {
	case ctx.Err() != nil:
		failure = &Error{"cancelled", err}
	case coded:
	case errors.Is(err, fs.ErrNotExist):
		failure = &Error{"not_found", errors.New("there is no file " + path)}
	case errors.Is(err, fs.ErrPermission):
		failure = &Error{"denied", err}
	default:
		failure = &Error{"invalid", err}
	}
	record.fail(failure)
	return failure
}

// confine returns the absolute form of path, if it stays in the workspace or
// the outputs. It looks at nothing outside them, so that its answer cannot tell
// what exists there.
func (s *Session) confine(at *place, path string) (string, error) {
	if path == "" || strings.HasSuffix(path, "/") || strings.ContainsRune(path, 0) || len(path) > 4096 {
		return "", refuse("invalid", "%.300q does not name a file", path)
	}
	top, outputs := at.workspace, s.outputs.dir
	if s.config.Tenant != "" {
		outputs = filepath.Dir(outputs) // the tenant's earlier sessions too
	}
	// A URL's path loses the first slash of a spill file's.
	if whole := against(top, "/"+path); hostpath.Within(outputs, whole) {
		path = whole
	}
	if path = against(top, path); hostpath.Within(outputs, path) {
		top, at.files.Read = outputs, append(at.files.Read, outputs)
	} else if !hostpath.Within(top, path) {
		return "", &policy.Denial{Path: path, Reason: "it is outside the workspace"}
	}
	return path, staysIn(top, path)
}

// staysIn refuses a path in top whose links lead out of it, or might.
func staysIn(top, path string) error {
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	name, _ := filepath.Rel(top, path)
	// Root's own refusal is the one error that is not the system's.
	if _, err := root.Stat(name); err != nil && !errors.As(err, new(syscall.Errno)) {
		return &policy.Denial{Path: path, Reason: "it is behind a symbolic link that is absolute or leaves the workspace"}
	}
	return nil
}

// screen refuses a tenant's path before the host resolves it. How that failed
// would tell which files the host and other tenants have.
func (at *place) screen(path string) error {
	if !at.tenant {
		return nil
	}
	if hostpath.Within(at.workspace, path) {
		return staysIn(at.workspace, path)
	}
	if verdict := at.files.CheckRead(path); !verdict.Allowed {
		return &policy.Denial{Path: path, Reason: verdict.Reason}
	}
	return nil
}

// A flow counts what is read, and ends with its context.
type flow struct {
	ctx  context.Context
	from io.Reader
	size int64
	err  error
}

func (f *flow) Read(p []byte) (n int, err error) {
	if n, f.err = f.from.Read(p); f.ctx.Err() != nil && (f.err == nil || errors.Is(f.err, io.EOF)) {
		n, f.err = 0, f.ctx.Err()
	}
	f.size += int64(n)
	return n, f.err
}
