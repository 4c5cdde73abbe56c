//go:build unix

package testenv

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Holder returns a program that prints "holding" and sleeps, with a child in
// another session. They share a lock in the working folder, by which [Held] sees them.
func Holder(name string) string {
	return fmt.Sprintf(`import fcntl, os, time
lock = open(%[1]q, "w")
fcntl.flock(lock, fcntl.LOCK_EX)
if os.fork() == 0:
    os.setsid()
else:
    print("holding")
    open(%[1]q + ".held", "w").close()
time.sleep(300)
`, name)
}

// Held reports whether any process of the [Holder] of that name is alive.
func Held(dir, name string) bool {
	if _, err := os.Stat(filepath.Join(dir, name+".held")); err != nil {
		return false
	}
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return false
	}
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// Containers counts the containers of the test's Docker engine that mount dir, in any state but those given.
func Containers(t testing.TB, dir string, except ...string) (count int) {
	t.Helper()
	socket := strings.TrimPrefix(Need(t, "DOCKER"), "unix://")
	dial := func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", socket) }
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: dial}}
	response, err := client.Get("http://engine/containers/json?all=1")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var all []struct {
		State  string
		Mounts []struct{ Source string }
	}
	if err := json.NewDecoder(response.Body).Decode(&all); err != nil {
		t.Fatal(err)
	}
	for _, container := range all {
		for _, mount := range container.Mounts {
			if mount.Source == dir && !slices.Contains(except, container.State) {
				count++
			}
		}
	}
	return count
}
