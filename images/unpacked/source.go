package unpacked

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

const (
	archivePrefix = "docker-archive:"
	maxConfig     = 16 << 20
)

// A source is where an image comes from: a registry or an archive.
type source struct {
	name string // the same for every spelling of the reference
	ref  name.Reference

	file  string
	stamp string // changes when the file does
}

func parseSource(ref string) (source, error) {
	file, isArchive := strings.CutPrefix(ref, archivePrefix)
	if !isArchive {
		parsed, err := name.ParseReference(ref)
		if err != nil {
			return source{}, fmt.Errorf("%q is not an image reference; write one such as python:3.13-slim or %sFILE",
				ref, archivePrefix)
		}
		return source{name: parsed.Name(), ref: parsed}, nil
	}
	file, err := filepath.Abs(file)
	var info fs.FileInfo
	if err == nil {
		info, err = os.Stat(file)
	}
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", file)
	}
	if err != nil {
		return source{}, fmt.Errorf("cannot read the image archive: %w; "+
			"make one with `docker save -o FILE IMAGE`", err)
	}
	return source{name: archivePrefix + file, file: file, stamp: stamp(info)}, nil
}

// A sourceImage is an image whose layers have not been read yet.
type sourceImage struct {
	hex    string // the config's digest
	env    []string
	layers []sourceLayer
}

type sourceLayer struct {
	v1.Layer
	diffID   v1.Hash // of the uncompressed layer, as the config gives it
	download int64   // its size in a registry
}

func (s source) load(ctx context.Context) (*sourceImage, error) {
	image, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	raw, err := image.RawConfigFile()
	if err != nil {
		return nil, err
	}
	config, err := v1.ParseConfigFile(bytes.NewReader(raw))
	if err != nil {
		return nil, fmt.Errorf("its config is malformed: %w", err)
	}
	if config.OS != "linux" || config.Architecture != runtime.GOARCH {
		return nil, fmt.Errorf("it is for %q, and this machine needs linux/%s",
			config.OS+"/"+config.Architecture, runtime.GOARCH)
	}
	layers, err := image.Layers()
	if err != nil {
		return nil, err
	}
	if len(layers) != len(config.RootFS.DiffIDs) {
		return nil, fmt.Errorf("it has %d layers, but its config lists %d", len(layers), len(config.RootFS.DiffIDs))
	}
	loaded := &sourceImage{hex: fmt.Sprintf("%x", sha256.Sum256(raw)), env: config.Config.Env}
	for i, layer := range layers {
		next := sourceLayer{Layer: layer, diffID: config.RootFS.DiffIDs[i]}
		if s.file == "" { // an archive's layer would be compressed to find out
			next.download, _ = layer.Size()
		}
		loaded.layers = append(loaded.layers, next)
	}
	return loaded, nil
}

func (s source) open(ctx context.Context) (v1.Image, error) {
	if s.file != "" {
		image, err := tarball.ImageFromPath(s.file, nil)
		if err != nil {
			return nil, fmt.Errorf("%w; it must be one image, uncompressed, "+
				"as `docker save -o FILE IMAGE` writes it", err)
		}
		return image, nil
	}
	image, err := remote.Image(s.ref,
		remote.WithContext(ctx),
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return nil, err
	}
	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	if size := manifest.Config.Size; size < 0 || size > maxConfig {
		return nil, fmt.Errorf("its config is not within the limit of %d MiB", maxConfig>>20)
	}
	for _, layer := range manifest.Layers {
		if len(layer.URLs) > 0 {
			return nil, errors.New("it keeps a layer outside its registry, which glovebox does not follow")
		}
	}
	return image, nil
}

// explain names the image in a failure to fetch it, and adds the likely fix.
func (s source) explain(err error) error {
	err = inert.Error(err) // a registry or an archive chose some of its words
	if s.file != "" {
		return fmt.Errorf("cannot load %s: %w", s.file, err)
	}
	fix := ""
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		switch refusal.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			fix = "; check the name, or run `docker login " + s.ref.Context().RegistryStr() + "`"
		case http.StatusNotFound:
			fix = "; check the name and the tag"
		}
	} else if _, ok := errors.AsType[*net.OpError](err); ok {
		fix = "; with no route to the registry, use " + archivePrefix + "FILE"
	}
	return fmt.Errorf("cannot pull %s: %w%s", s.name, err, fix)
}
