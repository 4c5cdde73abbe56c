package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/google/go-containerregistry/pkg/name"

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
	if _, err := ParseReference(ref); err != nil {
		return Image{}, err
	}
	var found struct {
		ID     string
		Config struct {
			Env     []string
			Volumes map[string]any
		}
	}
	inspect := func() error { return c.Call(ctx, http.MethodGet, "/images/"+ref+"/json", nil, &found) }
	err := inspect()
	// Podman reads every image to describe one, and fails if another goes meanwhile.
	for try := 0; try < 5 && Status(err) == http.StatusInternalServerError; try++ {
		time.Sleep(50 * time.Millisecond)
		err = inspect()
	}
	if Status(err) == http.StatusNotFound {
		return Image{}, ErrNoImage
	}
	return Image{found.ID, found.Config.Env, slices.Sorted(maps.Keys(found.Config.Volumes))}, inert.Error(err)
}

// ParseReference reads an image's name. One that it accepts is safe in a URL's path.
func ParseReference(ref string) (name.Reference, error) {
	parsed, err := name.ParseReference(ref)
	if err != nil || !fs.ValidPath(ref) {
		return nil, fmt.Errorf("%.300q does not name an image; write it like python:3.13-slim", ref)
	}
	return parsed, nil
}
