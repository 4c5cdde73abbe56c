package unpacked

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/glovebox-sh/glovebox/internal/foldercache"
	"github.com/glovebox-sh/glovebox/internal/ownedname"
	"github.com/glovebox-sh/glovebox/internal/plainjson"
)

const (
	// An entry, which the digest of the image's config names, is a folder that holds these two.
	rootfsDir, infoFile = "rootfs", "image.json"
	// refsDir has a refRecord for each reference, under its hash.
	refsDir = "refs"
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

	release func() error
}

// Close lets the image be pruned.
func (i *Image) Close() error { return i.release() }

// imageInfo is what infoFile holds.
type imageInfo struct {
	Name string   `json:"name"`
	Env  []string `json:"env"`
}

// A refRecord says which image a reference last meant.
type refRecord struct {
	Hex   string `json:"image"`
	Stamp string `json:"stamp,omitempty"`
}

func (c Cache) path(parts ...string) string {
	return filepath.Join(c.StateDir, "images", filepath.Join(parts...))
}

func (c Cache) roots() foldercache.Cache {
	return foldercache.Cache{Dir: c.path("roots"), Work: c.path("work"), Locks: c.path("in-use"), Content: infoFile}
}

func (c Cache) refPath(src source) string {
	return c.path(refsDir, fmt.Sprintf("%x", sha256.Sum256([]byte(src.name))))
}

// ErrNotCached means that an image would have to be fetched.
var ErrNotCached = errors.New("it is not in the cache")

// Lookup returns the image if it is in the cache, and otherwise an error that
// wraps [ErrNotCached]. It uses no network and reads no archive.
func (c Cache) Lookup(ref string) (*Image, error) {
	src, err := parseSource(ref)
	if err != nil {
		return nil, err
	}
	missing := fmt.Errorf("%s: %w", src.name, ErrNotCached)
	var record refRecord
	if readJSON(c.refPath(src), &record) != nil || record.Hex == "" || record.Stamp != src.stamp {
		return nil, missing
	}
	return c.open(record.Hex, func() error { return missing })
}

// Get is Lookup, but fetches and unpacks an image that is missing.
func (c Cache) Get(ctx context.Context, ref string) (*Image, error) {
	if image, err := c.Lookup(ref); !errors.Is(err, ErrNotCached) {
		return image, err
	}
	return c.Pull(ctx, ref)
}

// Pull is Get, but always asks what the reference means now.
func (c Cache) Pull(ctx context.Context, ref string) (*Image, error) {
	if runtime.GOOS != "linux" {
		return nil, errNotLinux
	}
	src, err := parseSource(ref)
	if err != nil {
		return nil, err
	}
	loaded, err := src.load(ctx)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), src.explain(err))
	}
	image, err := c.open(loaded.hex, func() error { return c.store(ctx, src.name, loaded) })
	if err != nil {
		return nil, cmp.Or(ctx.Err(), src.explain(err))
	}
	if err := c.writeJSON(c.refPath(src), refRecord{loaded.hex, src.stamp}); err != nil {
		image.Close()
		return nil, err
	}
	return image, nil
}

// open takes hold of an entry. If there is none it calls ifMissing, which must make it or fail.
func (c Cache) open(hex string, ifMissing func() error) (*Image, error) {
	release, err := c.roots().Hold(hex)
	if err == nil && !c.roots().Use(hex) {
		err = ifMissing()
	}
	var info imageInfo
	entry := filepath.Join(c.roots().Dir, hex)
	if err == nil && readJSON(filepath.Join(entry, infoFile), &info) != nil {
		err = fmt.Errorf("the image cache is damaged; remove %s", entry)
	}
	if err != nil {
		_ = release()
		return nil, err
	}
	return &Image{ID: "sha256:" + hex, Root: filepath.Join(entry, rootfsDir), Env: info.Env, release: release}, nil
}

// store unpacks an image into a new entry, or waits for another process that does.
func (c Cache) store(ctx context.Context, name string, image *sourceImage) error {
	if c.Progress == nil {
		c.Progress = io.Discard
	}
	waiting := func() { fmt.Fprintln(c.Progress, "Waiting for another pull of", name) }
	return c.roots().Ensure(ctx, image.hex, waiting, func(entry string) error {
		fmt.Fprintln(c.Progress, "Fetching", name)
		if err := unpack(ctx, image, filepath.Join(entry, rootfsDir), c.Progress); err != nil {
			return err
		}
		return cmp.Or(c.writeJSON(filepath.Join(entry, infoFile), imageInfo{name, image.env}), flush(entry))
	})
}

func readJSON(path string, value any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}

// writeJSON replaces a file by a rename, so that nobody reads half of it.
func (c Cache) writeJSON(path string, value any) error {
	draft := filepath.Join(c.roots().Work, ownedname.New())
	// If a folder cannot be made, the write or the rename fails too.
	_, _ = os.MkdirAll(filepath.Dir(draft), 0o700), os.MkdirAll(filepath.Dir(path), 0o700)
	err := os.WriteFile(draft, plainjson.Must(value), 0o600)
	if err == nil {
		err = os.Rename(draft, path)
	}
	return foldercache.WriteError(err)
}
