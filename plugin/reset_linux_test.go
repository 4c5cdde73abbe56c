package plugin_test

import (
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/glovebox-sh/glovebox/plugin"
	"github.com/glovebox-sh/glovebox/policy"
)

const lateReader = `
import os, socket, time
sock, size = socket.create_connection(("127.0.0.1", %d)), 0
while not os.path.exists("reset"):
    time.sleep(0.01)
time.sleep(0.2)
try:
    while data := sock.recv(1 << 16):
        size += len(data)
except ConnectionResetError:
    print(size)`

func TestAResetComesAfterAllThatWasAcknowledged(t *testing.T) {
	t.Parallel()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	rule, _ := policy.ParseRule(listener.Addr().String())
	d := newDesk(t, func(c *plugin.Config) { c.Policy.Network.Allow = []policy.Rule{rule} })
	go func() {
		conn, err := listener.AcceptTCP()
		if err != nil {
			return
		}
		_, _ = conn.Write(make([]byte, 500_000))
		raw, _ := conn.SyscallConn()
		for waiting := 1; waiting > 0 && t.Context().Err() == nil; time.Sleep(time.Millisecond) {
			_ = raw.Control(func(fd uintptr) { waiting, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
		}
		_ = conn.SetLinger(0)
		_ = conn.Close()
		_ = os.WriteFile(d.path("reset"), nil, 0o644)
	}()
	source := fmt.Sprintf(lateReader, listener.Addr().(*net.TCPAddr).Port)
	if _, text := value[plugin.Run](d, "python", object{"code": source}); text != "500000\n" {
		t.Errorf("the program printed %q", text)
	}
}
