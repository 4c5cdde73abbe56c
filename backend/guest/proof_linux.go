package guest

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
)

const (
	// A NetworkPolicy drops packets without a word, so only a run of attempts that all fail shows that it holds.
	proofRound, quietRounds = 200 * time.Millisecond, 5
	// A network plugin takes a moment to learn of a new Pod.
	proofPatience = 10 * time.Second
)

// proveIsolation waits until this Pod is cut off from its cluster. It reads one line, of addresses with commas between,
// and answers with "closed" or "open ADDRESS". If it has arguments, it then becomes that command.
func proveIsolation() error {
	input := bufio.NewReader(os.Stdin) // The host sends no more until it has the answer.
	line, err := input.ReadString('\n')
	if err != nil {
		return err
	}
	api := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	targets := strings.Split(api+","+strings.TrimSpace(line), ",")
	deadline := time.Now().Add(proofPatience)
	for reached := firstReachable(targets); reached != ""; reached = firstReachable(targets) {
		if time.Now().After(deadline) {
			fmt.Println("open", reached)
			_, _ = input.ReadByte() // A node may drop the output of a process that exits at once.
			return errors.New("the Pod can reach " + reached)
		}
	}
	fmt.Println("closed")
	if len(os.Args) == 1 {
		return nil
	}
	path, err := exec.LookPath(os.Args[1])
	if err != nil {
		return err
	}
	_ = os.Unsetenv(protocol.ProofEnv)
	return syscall.Exec(path, os.Args[1:], os.Environ())
}

// firstReachable returns a target that took a connection, or nothing if none did in all the rounds.
func firstReachable(targets []string) string {
	reached := make([]atomic.Bool, len(targets))
	for round := range quietRounds {
		for i, target := range targets {
			go func() {
				conn, err := net.DialTimeout("tcp", target, time.Duration(quietRounds-round)*proofRound)
				if err == nil {
					_ = conn.Close()
					reached[i].Store(true)
				}
			}()
		}
		time.Sleep(proofRound)
		for i, target := range targets {
			if reached[i].Load() {
				return target
			}
		}
	}
	return ""
}
