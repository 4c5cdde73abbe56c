package unpacked

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/glovebox-sh/glovebox/backend"
)

// The cache's folders. An entry enters and leaves roots by one rename from or
// to work, so whatever is in roots is whole.
const (
	rootsDir = "roots" // <config digest>/rootfs and <config digest>/image.json
	refsDir  = "refs"  // <hash of a reference>: the image that it last meant
	workDir  = "work"  // entries being unpacked or removed

	rootfsDir = "rootfs"
	// Users of an entry hold a shared lock on its factsFile, whose modification
	// time is that of the last use, to the hour.
	factsFile = "image.json"
)

var errNotLinux = errors.New("unpacked images need Linux; use --backend docker")

// A Cache keeps unpacked images in the state folder. Any number of processes
// may use it at once. It works on Linux only.
//
// A reference names an image in a registry, or is "docker-archive:FILE" for the
// output of `docker save`.
type Cache struct {
	// StateDir is glovebox's state folder.
	StateDir string
	// Progress is told of downloads and unpacking. It may be nil.
	Progress io.Writer
}

// An Image is one that a [Cache] has unpacked. It cannot be pruned until it is closed.
type Image struct {
	// ID is the digest of the image's config, which covers all of its files.
	ID string
	// Root is the folder that holds the image's files. Do not change it.
	Root string
	// Env holds the NAME=value pairs that the image sets.
	Env []string

	hold *flock.Flock
}

// Close lets the image be pruned.
func (i *Image) Close() error { return i.hold.Close() }

type facts struct {
	Name string   `json:"name"`
	Env  []string `json:"env"`
}

type refRecord struct {
	Hex   string `json:"image"`
	Stamp string `json:"stamp,omitempty"`
}

// Lookup returns the image if it is in the cache, and otherwise an error that
// wraps [backend.ErrNoImage]. It uses no network and reads no archive.
func (c Cache) Lookup(ref string) (*Image, error) {
	src, err := parseSource(ref)
	if err != nil {
		return nil, err
	}
	return c.lookup(src)
}

// Get is Lookup, but fetches and unpacks an image that is missing.
func (c Cache) Get(ctx context.Context, ref string) (*Image, error) {
	if image, err := c.Lookup(ref); !errors.Is(err, backend.ErrNoImage) {
		return image, err
	}
	return c.fetch(ctx, ref, false)
}

// Pull is Get, but always asks what the reference means now.
func (c Cache) Pull(ctx context.Context, ref string) (*Image, error) {
	return c.fetch(ctx, ref, true)
}

func (c Cache) path(parts ...string) string {
	return filepath.Join(c.StateDir, "images", filepath.Join(parts...))
}

func refName(src source) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(src.name))) }

func (c Cache) readRef(name string) (record refRecord) {
	if readJSON(c.path(refsDir, name), &record) != nil {
		return refRecord{}
	}
	return record
}

func (c Cache) lookup(src source) (*Image, error) {
	if record := c.readRef(refName(src)); record.Hex != "" && record.Stamp == src.stamp {
		if image, err := c.open(record.Hex); !errors.Is(err, fs.ErrNotExist) {
			return image, err
		}
	}
	return nil, fmt.Errorf("%s: %w", src.name, backend.ErrNoImage)
}

// open takes hold of an entry. It returns fs.ErrNotExist if there is none.
func (c Cache) open(hex string) (*Image, error) {
	path := c.path(rootsDir, hex, factsFile)
	hold, err := lock(path, shared)
	if err != nil {
		return nil, err
	}
	var f facts
	if err := readJSON(path, &f); err != nil {
		hold.Close()
		return nil, fmt.Errorf("the image cache is damaged (%s: %w); remove %s", path, err, filepath.Dir(path))
	}
	if info, err := hold.Stat(); err == nil && time.Since(info.ModTime()) > time.Hour {
		_ = os.Chtimes(path, time.Time{}, time.Now())
	}
	return &Image{ID: "sha256:" + hex, Root: c.path(rootsDir, hex, rootfsDir), Env: f.Env, hold: hold}, nil
}

func (c Cache) fetch(ctx context.Context, ref string, refresh bool) (*Image, error) {
	if runtime.GOOS != "linux" {
		return nil, errNotLinux
	}
	src, err := parseSource(ref)
	if err != nil {
		return nil, err
	}
	// Whoever holds the work folder is the only one to fetch this reference.
	work, err := c.claim(ctx, refName(src), src.name)
	if err != nil {
		return nil, err
	}
	defer work.release()
	if !refresh {
		if image, err := c.lookup(src); !errors.Is(err, backend.ErrNoImage) {
			return image, err
		}
	}
	image, err := c.store(ctx, src, work.dir)
	if ctx.Err() != nil && err != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, src.explain(err)
	}
	record := filepath.Join(work.dir, "ref")
	err = writeJSON(record, refRecord{Hex: strings.TrimPrefix(image.ID, "sha256:"), Stamp: src.stamp})
	if err == nil {
		err = os.Rename(record, c.path(refsDir, refName(src)))
	}
	if err != nil {
		image.Close()
		return nil, stateError(err)
	}
	return image, nil
}

// store unpacks the source's image unless the cache has it under another name.
func (c Cache) store(ctx context.Context, src source, work string) (*Image, error) {
	image, err := src.load(ctx)
	if err != nil {
		return nil, err
	}
	if have, err := c.open(image.hex); !errors.Is(err, fs.ErrNotExist) {
		return have, err
	}
	entry := filepath.Join(work, "entry")
	if err := os.Mkdir(entry, 0o700); err != nil {
		return nil, err
	}
	if err := c.unpack(ctx, src.name, image, filepath.Join(entry, rootfsDir)); err != nil {
		return nil, err
	}
	if err := writeJSON(filepath.Join(entry, factsFile), facts{Name: src.name, Env: image.env}); err != nil {
		return nil, err
	}
	// Held from before it is published, so that no prune can come between.
	hold, err := lock(filepath.Join(entry, factsFile), shared)
	if err != nil {
		return nil, err
	}
	defer hold.Close()
	if err := flush(entry); err != nil {
		return nil, err
	}
	if err := os.Rename(entry, c.path(rootsDir, image.hex)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return c.open(image.hex)
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

func writeJSON(path string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

func stateError(err error) error { return fmt.Errorf("cannot write to the image cache: %w", err) }
