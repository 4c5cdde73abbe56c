package images

import (
	"context"
	"fmt"
	"io"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/pkg/jsonmessage"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/term"

	"github.com/glovebox-sh/glovebox/internal/engine"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// PullOptions adjusts [Pull]. The zero value works.
type PullOptions struct {
	// Host is the engine's address. Empty means the one that the Docker CLI uses.
	Host string
	// Progress receives a line for each step, or bars if it is a terminal. It
	// may be nil.
	Progress io.Writer
}

// Pull downloads an image into a container engine, with the credentials that
// the user's Docker config or its helpers hold for the registry.
func Pull(ctx context.Context, ref string, options PullOptions) error {
	client, err := engine.Connect(ctx, options.Host)
	if err != nil {
		return err
	}
	defer client.Close()
	return pull(ctx, client, ref, options.Progress)
}

func pull(ctx context.Context, client *engine.Client, ref string, progress io.Writer) error {
	named, err := reference.ParseNormalizedNamed(ref)
	if err != nil {
		return engine.BadReference(ref, err)
	}
	auth, err := credentials(ctx, named)
	if err != nil {
		return fmt.Errorf("cannot read your credentials for %s: %w; check %s",
			reference.Domain(named), inert.Error(err), engine.ConfigPath())
	}
	body, err := client.API.ImagePull(ctx, ref, image.PullOptions{RegistryAuth: auth})
	if err == nil {
		err = showProgress(body, progress)
	}
	if err != nil {
		return fmt.Errorf("cannot pull %s: %w; check the name and, if the image is private, run `docker login %s`",
			ref, inert.Error(err), reference.Domain(named))
	}
	return nil
}

// credentials asks the Docker config, and any helper that it names, and encodes the answer for an engine.
func credentials(ctx context.Context, named reference.Named) (string, error) {
	repo, err := name.NewRepository(named.Name())
	if err != nil {
		return "", err
	}
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, repo)
	if err != nil {
		return "", err
	}
	login, err := authn.Authorization(ctx, authenticator)
	if err != nil {
		return "", err
	}
	server := repo.RegistryStr()
	if server == name.DefaultRegistry {
		server = authn.DefaultAuthKey
	}
	return registry.EncodeAuthConfig(registry.AuthConfig{
		Username: login.Username, Password: login.Password,
		IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
		ServerAddress: server,
	})
}

// showProgress shows a pull's or a build's messages, with bars on a terminal, and returns
// any failure among them: the engine sends those after a status of 200.
func showProgress(messages io.ReadCloser, progress io.Writer) error {
	defer messages.Close()
	if progress == nil {
		progress = io.Discard
	}
	fd, terminal := term.GetFdInfo(progress)
	return jsonmessage.DisplayJSONMessagesStream(messages, progress, fd, terminal, nil)
}
