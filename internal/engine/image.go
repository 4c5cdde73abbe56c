package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/distribution/reference"

	"github.com/glovebox-sh/glovebox/internal/inert"
)

// ErrNoImage means that the engine lacks an image.
var ErrNoImage = errors.New("the engine has no such image")

// An Image is what matters of an image that the engine has.
type Image struct {
	ID      string
	Env     []string
	Volumes []string
}

// Image looks an image up, and returns ErrNoImage if the engine lacks it.
func (c *Client) Image(ctx context.Context, ref string) (Image, error) {
	// The reference becomes part of a URL's path.
	if _, err := reference.ParseAnyReference(ref); err != nil {
		return Image{}, BadReference(ref, err)
	}
	found, err := c.API.ImageInspect(ctx, ref)
	// Podman reads every image to describe one, and fails if another goes meanwhile.
	for try := 0; try < 5 && errdefs.IsInternal(err); try++ {
		time.Sleep(50 * time.Millisecond)
		found, err = c.API.ImageInspect(ctx, ref)
	}
	if errdefs.IsNotFound(err) {
		return Image{}, ErrNoImage
	}
	if err != nil || found.Config == nil {
		return Image{ID: found.ID}, inert.Error(err)
	}
	return Image{ID: found.ID, Env: found.Config.Env, Volumes: slices.Sorted(maps.Keys(found.Config.Volumes))}, nil
}

// BadReference returns the error for an image's name that failed to parse with err.
func BadReference(ref string, err error) error {
	return fmt.Errorf("%q does not name an image (%w); write it like python:3.13-slim", ref, inert.Error(err))
}
