// Package ownedname makes names that record which process made them, so that what a dead glovebox left
// behind can be told from what a living one still uses.
package ownedname

import (
	"crypto/rand"
	"fmt"
	"hash/fnv"
	"os"
	"strconv"
	"strings"
	"sync"
)

// New returns a fresh name for a container, cgroup or temporary folder. It
// is a DNS label, and it records which process made it.
func New() string {
	return fmt.Sprintf("glovebox-%s-%d-%s", realm(), os.Getpid(), strings.ToLower(rand.Text()[:10]))
}

// Is reports whether name could have come from New on this machine.
func Is(name string) bool { return strings.HasPrefix(name, "glovebox-"+realm()+"-") }

// Orphaned reports whether name came from New in a process that is known
// to be dead. Names from other machines and PID namespaces never are.
func Orphaned(name string) bool {
	parts := strings.Split(name, "-")
	if len(parts) != 4 || parts[0] != "glovebox" || parts[1] != realm() {
		return false
	}
	pid, err := strconv.Atoi(parts[2])
	return err == nil && pid > 0 && !alive(pid)
}

// realm identifies the set of processes among which our pid has its meaning.
var realm = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	h := fnv.New32a()
	h.Write([]byte(host + namespace))
	return fmt.Sprintf("%08x", h.Sum32())
})
