// Package containers makes, follows and removes the docker backend's containers,
// and hides how Docker and Podman differ in that.
package containers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"

	"github.com/glovebox-sh/glovebox/internal/engine"
)

// A Client manages the containers of one engine.
type Client struct{ *engine.Client }

// Create makes a container, and returns the engine's warnings about it.
func (c Client) Create(ctx context.Context, s Settings) (warnings []string, err error) {
	var created container.CreateResponse
	if c.PodmanVersion == "" {
		err := c.Call(ctx, http.MethodPost, "/containers/create?name="+s.Name, s.docker(), &created)
		return created.Warnings, err
	}
	if err := c.Call(ctx, http.MethodPost, engine.Libpod+"/containers/create", s.podman(), &created); err != nil {
		return nil, err
	}
	path := engine.Libpod + "/containers/" + s.Name
	// Podman 4 accepts any runtime's name, and then uses its default.
	if s.Runtime != "" {
		var made struct{ OCIRuntime string }
		if err := c.Call(ctx, http.MethodGet, path+"/json", nil, &made); err != nil {
			return nil, err
		}
		if made.OCIRuntime != s.Runtime {
			return nil, fmt.Errorf("it would use the runtime %s in place of %s; "+
				"set runtime = %[2]q in containers.conf and restart Podman's service", made.OCIRuntime, s.Runtime)
		}
	}
	// Attaching would do this too, but not say why it failed.
	return created.Warnings, c.Call(ctx, http.MethodPost, path+"/init", nil, nil)
}

// Start starts a container. Attach first, or early output is lost.
func (c Client) Start(ctx context.Context, name string) error {
	return c.Call(ctx, http.MethodPost, "/containers/"+name+"/start", nil, nil)
}

// Init returns a started container's first process, if that is one of this machine's. Otherwise it returns nil.
func (c Client) Init(ctx context.Context, name string) *os.Process {
	var found struct {
		ID    string
		State struct{ Pid int }
	}
	if _, _, local := c.Owner(); !local || c.PodmanVersion != "" ||
		c.Call(ctx, http.MethodGet, "/containers/"+name+"/json", nil, &found) != nil || found.ID == "" {
		return nil
	}
	cgroups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", found.State.Pid))
	// The number means another process if the engine is in a virtual machine or in another PID namespace.
	if !bytes.Contains(cgroups, []byte(found.ID)) {
		return nil
	}
	process, _ := os.FindProcess(found.State.Pid)
	return process
}

// Ends reports whether a started container, whose stdin has been closed, ends within grace. The engine then removes it
// unasked. That spares a kill, for which Docker runs a program, and the wait for the removal. init may be nil.
func (c Client) Ends(ctx context.Context, name string, init *os.Process, grace time.Duration) bool {
	if c.PodmanVersion != "" {
		return false // Its wait polls, and its removal is quicker.
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	// The kernel kills the other processes before it lets the first end, and knows that 40 ms before Docker says so.
	for ; init != nil && ctx.Err() == nil; time.Sleep(time.Millisecond) {
		if errors.Is(init.Signal(syscall.Signal(0)), os.ErrProcessDone) {
			return true
		}
	}
	var ended container.WaitResponse
	err := c.Call(ctx, http.MethodPost, "/containers/"+name+"/wait?condition=not-running", nil, &ended)
	return err == nil && ended.Error == nil || engine.Status(err) == http.StatusNotFound
}

// Remove kills a container and returns when it is gone.
func (c Client) Remove(ctx context.Context, name string) error {
	for delay := time.Millisecond; ; delay *= 2 {
		err := c.Call(ctx, http.MethodDelete, "/containers/"+name+"?force=1&v=1", nil, nil)
		status := engine.Status(err)
		if err == nil || status == http.StatusNotFound {
			return nil
		}
		// The engine may be removing it too: Docker then reports a conflict, and
		// Podman whatever step it lost.
		if status != http.StatusConflict && status != http.StatusInternalServerError || delay > 4*time.Second {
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
	var list []struct{ Names []string }
	filters := url.QueryEscape(`{"label":["` + label + `"]}`)
	err := c.Call(ctx, http.MethodGet, "/containers/json?all=1&filters="+filters, nil, &list)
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
	since := created.Add(-time.Hour).Unix() // A virtual machine's clock may lag.
	filters := url.QueryEscape(fmt.Sprintf(`{"type":["container"],"container":[%q]}`, name))
	resp, err := c.Send(ctx, http.MethodGet, fmt.Sprintf("/events?since=%d&filters=%s", since, filters), nil, nil)
	if err != nil {
		return Exit{}, err
	}
	defer resp.Body.Close()
	var code int
	var oom, killed bool
	for messages := json.NewDecoder(resp.Body); ; {
		var m events.Message
		if err := messages.Decode(&m); err != nil {
			return Exit{}, err
		}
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
