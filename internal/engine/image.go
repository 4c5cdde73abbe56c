package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/build"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/term"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/tail"
)

// An Image is what matters of an image that the engine has.
type Image struct {
	ID      string
	Env     []string
	Volumes []string
}

// Image looks an image up. If the engine lacks it, the error wraps
// backend.ErrNoImage.
func (c *Client) Image(ctx context.Context, ref string) (Image, error) {
	// The reference becomes part of a URL's path.
	if _, err := reference.ParseAnyReference(ref); err != nil {
		return Image{}, badReference(ref, err)
	}
	found, err := c.api.ImageInspect(ctx, ref)
	// Podman reads every image to describe one, and fails if another goes meanwhile.
	for try := 0; try < 5 && errdefs.IsInternal(err); try++ {
		time.Sleep(50 * time.Millisecond)
		found, err = c.api.ImageInspect(ctx, ref)
	}
	if errdefs.IsNotFound(err) {
		return Image{}, fmt.Errorf("%s: %w", ref, backend.ErrNoImage)
	}
	if err != nil || found.Config == nil {
		return Image{ID: found.ID}, err
	}
	return Image{ID: found.ID, Env: found.Config.Env, Volumes: slices.Sorted(maps.Keys(found.Config.Volumes))}, nil
}

func badReference(ref string, err error) error {
	return fmt.Errorf("%q does not name an image (%w); write it like python:3.13-slim", ref, err)
}

// Pull has the engine download an image with the user's registry credentials.
func (c *Client) Pull(ctx context.Context, ref string, progress io.Writer) error {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return badReference(ref, err)
	}
	login, err := credentials(ctx, named)
	if err != nil {
		return err
	}
	auth, err := registry.EncodeAuthConfig(login)
	if err != nil {
		return err
	}
	body, err := c.api.ImagePull(ctx, ref, image.PullOptions{RegistryAuth: auth})
	if err == nil {
		err = follow(body, progress)
	}
	if err != nil {
		return fmt.Errorf("cannot pull %s: %w; check the name and, if the image is private, run `docker login %s`", ref, err, reference.Domain(named))
	}
	return nil
}

// credentials asks the Docker config, and any helper that it names.
func credentials(ctx context.Context, named reference.Named) (registry.AuthConfig, error) {
	fail := func(err error) (registry.AuthConfig, error) {
		return registry.AuthConfig{}, fmt.Errorf("cannot read your credentials for %s: %w; check the Docker config in %s", reference.Domain(named), err, configDir())
	}
	repo, err := name.NewRepository(named.Name())
	if err != nil {
		return fail(err)
	}
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, repo)
	if err != nil {
		return fail(err)
	}
	a, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return fail(err)
	}
	server := repo.RegistryStr()
	if server == name.DefaultRegistry {
		server = authn.DefaultAuthKey
	}
	return registry.AuthConfig{
		Username: a.Username, Password: a.Password, IdentityToken: a.IdentityToken, RegistryToken: a.RegistryToken,
		ServerAddress: server,
	}, nil
}

// A Recipe is a build that needs no files but its Dockerfile.
type Recipe struct {
	Dockerfile string
	Tags       []string
	// Base, if set, is the build argument BASE. It is pulled, if need be, with
	// the user's credentials.
	Base        string
	HostNetwork bool
}

// Build has the engine build an image.
func (c *Client) Build(ctx context.Context, r Recipe, progress io.Writer) error {
	options := build.ImageBuildOptions{Tags: r.Tags, Remove: true, ForceRemove: true, Version: build.BuilderV1}
	if r.Base != "" {
		_, err := c.Image(ctx, r.Base)
		if errors.Is(err, backend.ErrNoImage) {
			err = c.Pull(ctx, r.Base, progress)
		}
		if err != nil {
			return err
		}
		options.BuildArgs = map[string]*string{"BASE": &r.Base}
	}
	if r.HostNetwork {
		options.NetworkMode = "host"
	}
	// Writing to memory cannot fail.
	var files bytes.Buffer
	w := tar.NewWriter(&files)
	_ = w.WriteHeader(&tar.Header{Name: "Dockerfile", Mode: 0o644, Size: int64(len(r.Dockerfile))})
	_, _ = io.WriteString(w, r.Dockerfile)
	_ = w.Close()
	// The engine's error names the step that failed; only the log says why.
	var log tail.Buffer
	if progress == nil {
		progress = &log
	}
	response, err := c.api.ImageBuild(ctx, &files, options)
	if err == nil {
		err = follow(response.Body, progress)
	}
	if err != nil {
		lines := strings.Split(log.String(), "\n")
		last := strings.Join(lines[max(0, len(lines)-8):], "\n")
		return fmt.Errorf("cannot build %s: %w%s", r.Tags[0], err, strings.TrimRight("\n"+last, "\n"))
	}
	return nil
}

// follow shows a pull's or a build's messages, with bars on a terminal. Their
// failures come among the messages, after a status of 200.
func follow(messages io.ReadCloser, progress io.Writer) error {
	defer messages.Close()
	if progress == nil {
		progress = io.Discard
	}
	fd, terminal := term.GetFdInfo(progress)
	return jsonmessage.DisplayJSONMessagesStream(messages, progress, fd, terminal, nil)
}
