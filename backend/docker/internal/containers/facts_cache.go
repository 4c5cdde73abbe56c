package containers

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Facts describes the engine when it uses the named runtime, or its default.
//
// Engines run programs to answer, which takes Docker some 15 ms and Podman 190 ms, as long as a container
// does. So the answer is kept in dir, and believed for a while if the socket and the version are still the
// ones that gave it.
func (c Client) Facts(ctx context.Context, runtimeName, dir string) (Facts, error) {
	socket := c.socket()
	if socket == nil {
		return c.ask(ctx, runtimeName)
	}
	life := time.Minute
	if c.PodmanVersion != "" {
		life = time.Hour
	}
	var stored struct {
		Key   string
		Asked time.Time
		Facts Facts
	}
	key := fmt.Sprintf("%q %q %d %q", c.APIVersion, c.PodmanVersion, socket.ModTime().UnixNano(), runtimeName)
	data, _ := os.ReadFile(c.factsFile(dir))
	if json.Unmarshal(data, &stored) == nil && stored.Key == key && time.Since(stored.Asked).Abs() < life {
		return stored.Facts, nil
	}
	facts, err := c.ask(ctx, runtimeName)
	if err == nil {
		stored.Key, stored.Asked, stored.Facts = key, time.Now(), facts
		data, _ := json.Marshal(stored)
		_ = os.WriteFile(c.factsFile(dir), data, 0o600) // a torn file does not parse, and is asked for again
	}
	return facts, err
}

// Forget drops what Facts has kept in dir.
func (c Client) Forget(dir string) { _ = os.Remove(c.factsFile(dir)) }

func (c Client) factsFile(dir string) string {
	return filepath.Join(dir, fmt.Sprintf("facts-%.8x.json", sha256.Sum256([]byte(c.Host()))))
}

// socket describes the engine's Unix socket, or is nil.
func (c Client) socket() os.FileInfo {
	path, ok := strings.CutPrefix(c.Host(), "unix://")
	if !ok {
		return nil
	}
	info, _ := os.Stat(path)
	return info
}
