package protocol

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
	"testing/quick"
)

type duplex struct {
	io.Reader
	io.Writer
}

// received returns the bodies that a peer is handed, and why it stopped.
func received(peer *Peer) (all []any, err error) {
	err = peer.Serve(func(m Message) error {
		all = append(all, m.Body)
		return nil
	})
	return all, err
}

func randomText(random *rand.Rand) string {
	var text []byte
	for range random.IntN(40) {
		text = append(text, []byte{escape, escape, 0x11, 0, 0xff, 'a'}[random.IntN(6)])
	}
	return string(text)
}

func TestAnyTextReachesTheGuestWholeAndNeverDetachesPodman(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		var wire bytes.Buffer
		host := NewHost(duplex{Writer: &wire}, nil)
		var sent []any
		for range 1 + random.IntN(4) {
			sent = append(sent, Start{Argv: []string{randomText(random)}, Workdir: randomText(random)}, Signal{0x1011})
		}
		for _, body := range sent {
			_ = host.Send(body)
		}
		if bytes.Contains(wire.Bytes(), []byte{escape, 0x11}) {
			t.Fatalf("Podman would detach at %q", &wire)
		}
		split := []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader}[random.IntN(2)]
		got, err := received(NewGuest(split(&wire), nil, nil))
		if !reflect.DeepEqual(got, sent) || !errors.Is(err, io.EOF) {
			t.Fatalf("sent %+v, and got %+v, %v", sent, got, err)
		}
	}
}

func TestOptionsSurviveTheEnvironment(t *testing.T) {
	same := func(workspace, zone string, python bool) bool {
		sent := Options{Workspace: workspace + "\xff", Python: python, Zone: Zone{Data: zone + "\x00"}}
		got, err := ParseOptions(strings.TrimPrefix(sent.Variable(), OptionsEnv+"="))
		return err == nil && reflect.DeepEqual(got, sent)
	}
	if err := quick.Check(same, nil); err != nil {
		t.Error(err)
	}
}

// linked returns the guest's end of a link on which descriptors cannot cross, and the Conns that the host is sent.
func linked(t *testing.T) (guest *Peer, conns chan io.ReadWriteCloser) {
	near, far := tcpPair(t)
	host, guest := NewHost(near, nil), NewGuest(far, far, nil)
	conns = make(chan io.ReadWriteCloser, 9)
	go host.Serve(func(m Message) error { conns <- m.Conn; return nil }) //nolint:errcheck // it ends with the test
	go guest.Serve(func(Message) error { return nil })                   //nolint:errcheck // likewise
	return guest, conns
}

func tcpPair(t *testing.T) (a, b *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	a, err1 := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	b, err2 := listener.AcceptTCP()
	if err := errors.Join(err1, err2); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { a.Close(); b.Close() })
	return a, b
}

func TestAStreamThatIsNotReadStallsNoOther(t *testing.T) {
	guest, conns := linked(t)
	data := make([]byte, 3*hostWindow)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	send := func() (program *net.TCPConn, atHost io.ReadWriteCloser) {
		program, ours := tcpPair(t)
		_ = guest.Post(Message{Body: Proxied{}, Conn: ours})
		go func() {
			_, _ = program.Write(data)
			_ = program.CloseWrite()
		}()
		return program, <-conns
	}
	send()
	program, echoed := send()
	go func() {
		_, _ = io.Copy(echoed, echoed)
		_ = echoed.Close()
	}()
	if got, err := io.ReadAll(program); err != nil || !bytes.Equal(got, data) {
		t.Errorf("%d of %d bytes came back, %v", len(got), len(data), err)
	}
}

// frames returns what a guest would send for these.
func frames(list ...frame) []byte {
	var out bytes.Buffer
	guest := NewGuest(nil, &out, nil)
	for _, f := range list {
		var body any
		if f.kind >= firstBody && f.payload == nil && int(f.kind-firstBody) < len(bodies) {
			body = bodies[f.kind-firstBody]
		}
		_ = guest.wire.send(f, body, nil)
	}
	return out.Bytes()
}

func hear(data []byte) ([]any, error) {
	return received(NewHost(duplex{bytes.NewReader(data), io.Discard}, nil))
}

func TestAGuestThatBreaksTheRulesEndsTheLink(t *testing.T) {
	open := frame{kind: kindOf(Proxied{}), with: withStream, id: 1}
	full := frame{kind: streamData, id: 1, payload: make([]byte, guestWindow)}
	if _, err := hear(frames(open, full, frame{kind: streamClose, id: 1}, open)); !errors.Is(err, io.EOF) {
		t.Fatalf("lawful frames: %v", err)
	}
	var many []frame
	for id := range maxStreams + 1 {
		many = append(many, frame{kind: open.kind, with: withStream, id: uint32(id)})
	}
	for name, data := range map[string][]byte{
		"a huge frame":           frames(frame{kind: streamData, payload: make([]byte, maxFromGuest+1)}),
		"an unknown kind":        frames(frame{kind: 255}),
		"a body of another type": frames(frame{kind: open.kind, payload: []byte{1}}),
		"a missing descriptor":   frames(frame{kind: open.kind, with: withDescriptor}),
		"a stream opened twice":  frames(open, open),
		"too many streams":       frames(many...),
		"data past the window":   frames(open, full, full),
		"credit past the window": frames(open, frame{kind: streamWindow, id: 1, re: 1}),
	} {
		if _, err := hear(data); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// Whatever arrives, the host hands on only the protocol's own types, and stops with an error that it knows.
func FuzzLink(f *testing.F) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 200 {
		var list []frame
		for range random.IntN(9) {
			list = append(list, frame{
				kind: byte(random.IntN(int(firstBody) + len(bodies))), with: byte(random.IntN(2) * int(withStream)),
				id: random.Uint32N(3), re: random.Uint32N(9) / 7,
			})
		}
		f.Add(frames(list...))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := hear(data)
		for _, body := range got {
			kindOf(body)
		}
		if !errors.Is(err, ErrCorrupt) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Error(err)
		}
	})
}
