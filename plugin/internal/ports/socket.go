package ports

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/glovebox-sh/glovebox/internal/splice"
	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

// Each connection to a run's socket begins with a port, in two bytes. Port 0 asks for its Listener, in JSON. For any
// other, one byte says that the run has accepted, and the rest is the connection to it.

// replyTimeout bounds the wait for another process, which may have been stopped.
const replyTimeout = 3 * time.Second

func prefixOf(workspace string) string {
	sum := sha256.Sum256([]byte(workspace))
	return fmt.Sprintf("%x-", sum[:8])
}

func socketName(workspace string) string { return prefixOf(workspace) + rand.Text()[:8] }

func socketsOf(dir, workspace string) (names []string) {
	if dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefixOf(workspace)) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// withAddress calls use with the address of a socket in dir. An address has room for about 100 bytes, so on Linux it
// goes through a descriptor.
func withAddress[T any](dir, name string, use func(*net.UnixAddr) (T, error)) (none T, _ error) {
	if runtime.GOOS == "linux" {
		folder, err := os.Open(dir)
		if err != nil {
			return none, err
		}
		defer folder.Close()
		dir = fmt.Sprint("/proc/self/fd/", folder.Fd())
	}
	return use(&net.UnixAddr{Net: "unix", Name: filepath.Join(dir, name)})
}

// A runSocket is the socket by which other processes reach a run.
type runSocket struct {
	*net.UnixListener
	path string
	end  context.CancelFunc
}

// listenForRun lets other processes reach a run. It returns nil where dir cannot hold a socket, and they then find no
// run.
func listenForRun(dir, name string, run Run, server Server) io.Closer {
	_ = os.Mkdir(dir, 0o700)
	listener, err := withAddress(dir, name, func(addr *net.UnixAddr) (*net.UnixListener, error) {
		return net.ListenUnix("unix", addr)
	})
	if err != nil {
		return nil
	}
	listener.SetUnlinkOnClose(false) // Its address named a descriptor that is closed by now.
	ctx, end := context.WithCancel(context.Background())
	go serve(listener, func(conn net.Conn) { serveRun(ctx, conn.(*net.UnixConn), run, server) })
	return runSocket{listener, filepath.Join(dir, name), end}
}

func (o runSocket) Close() error {
	o.end()
	return errors.Join(os.Remove(o.path), o.UnixListener.Close())
}

// serve hands each connection to handle and then closes it, until the listener is closed.
func serve(listener net.Listener, handle func(net.Conn)) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // We are out of descriptors for the moment.
			continue
		}
		go func() {
			defer conn.Close()
			handle(conn)
		}()
	}
}

func serveRun(ctx context.Context, conn *net.UnixConn, run Run, server Server) {
	var port uint16
	if binary.Read(conn, binary.BigEndian, &port) != nil {
		return
	}
	if port == 0 {
		_ = json.NewEncoder(conn).Encode(Listener{Run: run, Open: server.Ports(ctx)})
	} else if program := server.Dial(ctx, port); program != nil {
		_, _ = conn.Write([]byte{1})
		splice.Join(ctx, conn, conn, program)
	}
}

// A remote is the Server of a run in another process.
type remote struct{ dir, name string }

func (r remote) open(ctx context.Context, port uint16, read func(io.Reader) error) (*net.UnixConn, error) {
	conn, err := withAddress(r.dir, r.name, func(addr *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, addr)
	})
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(replyTimeout))
	if err = binary.Write(conn, binary.BigEndian, port); err == nil {
		err = read(conn)
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, conn.SetDeadline(time.Time{})
}

func (r remote) describe(ctx context.Context) Listener {
	l := Listener{server: r}
	conn, err := r.open(ctx, 0, func(reply io.Reader) error { return json.NewDecoder(reply).Decode(&l) })
	if err == nil {
		_ = conn.Close()
		return l
	}
	// Its process was killed. A new socket refuses too, between being made and being listened on.
	path := filepath.Join(r.dir, r.name)
	if info, _ := os.Lstat(path); errors.Is(err, syscall.ECONNREFUSED) && info != nil &&
		time.Since(info.ModTime()) > time.Minute {
		_ = os.Remove(path)
	}
	return Listener{}
}

func (r remote) Ports(ctx context.Context) []uint16 { return r.describe(ctx).Open }

func (r remote) Dial(ctx context.Context, port uint16) gate.Conn {
	conn, err := r.open(ctx, port, func(reply io.Reader) error {
		_, err := io.ReadFull(reply, make([]byte, 1))
		return err
	})
	if err != nil {
		return nil
	}
	return conn
}
