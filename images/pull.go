package images

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"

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
	parsed, err := engine.ParseReference(ref)
	if err != nil {
		return err
	}
	repo, host := parsed.Context(), parsed.Context().RegistryStr()
	if host == name.DefaultRegistry {
		host = "docker.io" // Engines know Docker Hub by this name.
	}
	auth, err := credentials(ctx, repo)
	if err != nil {
		return fmt.Errorf("cannot read your credentials for %s: %w; check %s",
			host, inert.Error(err), engine.ConfigPath())
	}
	query := url.Values{"fromImage": {host + "/" + repo.RepositoryStr()}, "tag": {parsed.Identifier()}}
	header := http.Header{registry.AuthHeader: {auth}}
	if err := post(ctx, client, "/images/create?"+query.Encode(), header, nil, progress); err != nil {
		return fmt.Errorf("cannot pull %s: %w; check the name and, if the image is private, run `docker login %s`",
			ref, inert.Error(err), host)
	}
	return nil
}

// credentials asks the Docker config, and any helper that it names, and encodes the answer for an engine.
func credentials(ctx context.Context, repo name.Repository) (string, error) {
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

// post asks for a pull or a build and shows its messages, with bars on a terminal. It returns any failure among them,
// which the engine sends after a status of 200.
func post(
	ctx context.Context, client *engine.Client, path string, header http.Header, body io.Reader, progress io.Writer,
) error {
	resp, err := client.Send(ctx, http.MethodPost, path, header, body)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	fd, terminal := term.GetFdInfo(progress)
	return jsonmessage.DisplayJSONMessagesStream(resp.Body, cmp.Or(progress, io.Discard), fd, terminal, nil)
}
