package unpacked

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// A budget bounds what one image may unpack to, over all of its layers.
type budget struct {
	bytes, entries int64
}

const (
	maxBytes   = 32 << 30
	maxEntries = 2_000_000

	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

var errTooLarge = fmt.Errorf("it unpacks to more than the limit of %d GiB or %d files", maxBytes>>30, maxEntries)

func (b *budget) spend(bytes, entries int64) error {
	if bytes > b.bytes || entries > b.entries {
		return errTooLarge
	}
	b.bytes -= bytes
	b.entries -= entries
	return nil
}

// unpack applies the image's layers to a new folder, dir.
func unpack(ctx context.Context, image *sourceImage, dir string, progress io.Writer) error {
	t, err := newTree(dir, budget{maxBytes, maxEntries})
	if err != nil {
		return err
	}
	defer t.root.Close()
	for i, layer := range image.layers {
		title := fmt.Sprintf("Layer %d of %d", i+1, len(image.layers))
		if err := t.applyLayer(ctx, layer, title, progress); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return t.finish()
}

// A meter stops a layer's stream when it is cancelled or over budget.
type meter struct {
	ctx    context.Context
	stream io.Reader
	left   *budget
}

func (m meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.stream.Read(p)
	if over := m.left.spend(int64(n), 0); over != nil {
		return 0, over
	}
	return n, err
}

// apply adds one uncompressed layer to the tree, and checks its digest.
func (t *tree) apply(ctx context.Context, layer io.Reader, digest string) error {
	hash := sha256.New()
	stream := bufio.NewReaderSize(io.TeeReader(meter{ctx, layer, &t.read}, hash), 256<<10)
	t.fresh = map[string]bool{}
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if err := t.add(header, archive); err != nil {
			return fmt.Errorf("%.200q: %w", header.Name, err)
		}
	}
	// The digest covers the padding after the last entry too.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return err
	}
	if got := fmt.Sprintf("sha256:%x", hash.Sum(nil)); got != digest {
		return fmt.Errorf("its digest is %s, not %s: the image is damaged or was tampered with", got, digest)
	}
	return nil
}

// entryName returns a layer's name for a file, relative to the root.
func entryName(name string) (string, error) {
	if slices.Contains(strings.Split(name, "/"), "..") {
		return "", errors.New(`a name in a layer may not contain ".."`)
	}
	return path.Clean("./" + name), nil
}

func (t *tree) add(header *tar.Header, content io.Reader) error {
	if err := t.written.spend(0, 1); err != nil {
		return err
	}
	name, err := entryName(header.Name)
	if err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	if name, err = t.resolve(name); err != nil {
		return err
	}
	dir, base := path.Dir(name), path.Base(name)
	if base == opaque {
		return t.dropBelow(dir)
	}
	if victim, ok := strings.CutPrefix(base, whiteout); ok {
		if victim == "" || victim == "." || victim == ".." {
			return errors.New("a whiteout must name a file")
		}
		return t.drop(path.Join(dir, victim))
	}
	for made := name; made != "." && !t.fresh[made]; made = path.Dir(made) {
		t.fresh[made] = true
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return t.addDir(name, header.ModTime)
	case tar.TypeReg, tar.TypeGNUSparse:
		return t.addFile(name, header, content)
	case tar.TypeSymlink:
		return t.replace(name, func() error { return t.root.Symlink(header.Linkname, name) })
	case tar.TypeLink:
		return t.addLink(name, header.Linkname)
	}
	// A device or a FIFO is left out, but still replaces what was there.
	return t.remove(name)
}
