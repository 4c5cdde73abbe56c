// Package containers makes, follows and removes the docker backend's containers,
// and hides how Docker and Podman differ in that.
package containers

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/glovebox-sh/glovebox/internal/engine"
)

// A Client manages the containers of one engine.
type Client struct{ *engine.Client }

// Create makes a container, and returns the engine's warnings about it.
func (c Client) Create(ctx context.Context, s Settings) (warnings []string, err error) {
	if c.PodmanVersion != "" {
		return c.createInPodman(ctx, s)
	}
	request := s.docker()
	created, err := c.API.ContainerCreate(ctx, request.Config, request.HostConfig, nil, nil, s.Name)
	return created.Warnings, err
}

func (c Client) createInPodman(ctx context.Context, s Settings) (warnings []string, err error) {
	var created container.CreateResponse
	if _, err := c.Call(ctx, http.MethodPost, libpod+"/containers/create", s.podman(), &created); err != nil {
		return nil, err
	}
	path := libpod + "/containers/" + s.Name
	// Podman 4 accepts any runtime's name, and then uses its default.
	if s.Runtime != "" {
		var made struct{ OCIRuntime string }
		if _, err := c.Call(ctx, http.MethodGet, path+"/json", nil, &made); err != nil {
			return nil, err
		}
		if made.OCIRuntime != s.Runtime {
			return nil, fmt.Errorf("it would use the runtime %s in place of %s; "+
				"set runtime = %[2]q in containers.conf and restart Podman's service", made.OCIRuntime, s.Runtime)
		}
	}
	// Attaching would do this too, but not say why it failed.
	_, err = c.Call(ctx, http.MethodPost, path+"/init", nil, nil)
	return created.Warnings, err
}

// Start starts a container. Attach first, or early output is lost.
func (c Client) Start(ctx context.Context, name string) error {
	return c.API.ContainerStart(ctx, name, container.StartOptions{})
}

// Ends reports whether a started container, whose stdin has been closed, ends
// within grace. The engine then removes it unasked. That spares a kill, for
// which Docker runs a program, and the wait for the removal.
func (c Client) Ends(ctx context.Context, name string, grace time.Duration) bool {
	if c.PodmanVersion != "" {
		return false // its wait polls, and its removal is quicker
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	ended, failure := c.API.ContainerWait(ctx, name, container.WaitConditionNotRunning)
	select {
	case result := <-ended:
		return result.Error == nil
	case err := <-failure:
		return errdefs.IsNotFound(err)
	}
}

// Remove kills a container and returns when it is gone.
func (c Client) Remove(ctx context.Context, name string) error {
	for delay := time.Millisecond; ; delay *= 2 {
		err := c.API.ContainerRemove(ctx, name, container.RemoveOptions{Force: true, RemoveVolumes: true})
		if err == nil || errdefs.IsNotFound(err) {
			return nil
		}
		// The engine may be removing it too: Docker then reports a conflict, and
		// Podman whatever step it lost.
		if !errdefs.IsConflict(err) && !errdefs.IsInternal(err) || delay > 4*time.Second {
			return err
		}
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return err
		}
	}
}

// List returns the names of the containers that any glovebox has created.
func (c Client) List(ctx context.Context) ([]string, error) {
	ours := filters.NewArgs(filters.Arg("label", label))
	list, err := c.API.ContainerList(ctx, container.ListOptions{All: true, Filters: ours})
	var names []string
	for _, item := range list {
		for _, name := range item.Names {
			names = append(names, strings.TrimPrefix(name, "/"))
		}
	}
	return names, err
}

// An Exit says how a container ended.
type Exit struct {
	Code        int
	OutOfMemory bool
}

// Exit waits for a container's end. An ended container removes itself, too soon
// to be inspected, so this reads the events that the engine has kept.
func (c Client) Exit(ctx context.Context, name string, created time.Time) (Exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	messages, failure := c.API.Events(ctx, events.ListOptions{
		Since:   strconv.FormatInt(created.Add(-time.Hour).Unix(), 10), // a virtual machine's clock may lag
		Filters: filters.NewArgs(filters.Arg("type", "container"), filters.Arg("container", name)),
	})
	var code int
	var oom, killed bool
	for {
		select {
		case err := <-failure:
			return Exit{}, err
		case m := <-messages:
			switch m.Action {
			case events.ActionOOM:
				oom = true
			case events.ActionKill, events.ActionStop:
				killed = true
			case events.ActionDie:
				code, _ = strconv.Atoi(m.Actor.Attributes["exitCode"])
			case events.ActionDestroy, events.ActionRemove:
				// Podman has no event for a memory kill. Nothing in a container can kill its
				// first process, so a SIGKILL that the engine did not send is taken for one.
				oom = oom || c.PodmanVersion != "" && code == 137
				return Exit{Code: code, OutOfMemory: oom && !killed && code != 0}, nil
			}
		}
	}
}
