package guest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
)

// A recording plays a guest's side of the channel.
type recording struct {
	backend.Process
	said io.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.said.Read(p) }
func (recording) Write(p []byte) (int, error)  { return len(p), nil }
func (recording) Cause() error                 { return nil }
func (recording) Close() error                 { return nil }

func framed(kind byte, stream int, payload string) string {
	return fmt.Sprintf("%c%08x%08x%s", kind, stream, len(payload), payload)
}

func play(said, output string) (Exit, error) {
	process := recording{said: strings.NewReader(said)}
	s := &Sandbox{Process: process, channel: newChannel(process)}
	var stdout strings.Builder
	exit, err := s.Run(context.Background(), Request{Stdout: &stdout, Stderr: io.Discard, Figure: func(int, []byte) {},
		Proxy: func(_ context.Context, conn *Conn) { _, _ = io.Copy(conn, conn) }})
	if err == nil && output != "" && stdout.String() != output {
		err = fmt.Errorf("the output is %q", stdout.String())
	}
	return exit, err
}

func TestAGuestThatBreaksTheRulesIsEnded(t *testing.T) {
	end := framed('x', 0, "code=0")
	open := framed('O', 1, "")
	if exit, err := play(framed('1', 0, "hi")+open+framed('D', 1, "x")+framed('C', 1, "")+framed('g', 0, "png")+end, "hi"); err != nil || !exit.Reported {
		t.Fatalf("%+v, %v", exit, err)
	}
	for name, said := range map[string]string{
		"no header":              strings.Repeat("z", headerSize),
		"a huge frame":           "100000000ffffffff",
		"an unknown kind":        framed('?', 0, ""),
		"no status":              framed('x', 0, "limit=memory"),
		"a signal that is none":  framed('x', 0, "code=-999"),
		"data with no stream":    framed('D', 1, "x"),
		"a stream opened twice":  open + open,
		"data past the window":   open + framed('D', 1, strings.Repeat("x", guestWindow+1)),
		"credit past the window": open + framed('W', 1, "1"),
		"too many figures":       framed('g', maxFigures, "x"),
		"too large a figure":     strings.Repeat(framed('g', 0, strings.Repeat("x", maxPayload)), MaxFigureBytes/maxPayload+1),
	} {
		if _, err := play(said+end, ""); err == nil || !strings.Contains(err.Error(), "corrupted") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzFrames(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 1))
	payloads := []string{"", "1", "code=-9\x00limit=pids", "errno=EROFS\x00path=/a\x00missing=/", "missing=/\x00module=m"}
	for range 200 {
		said := framed('O', 1, "")
		for range random.IntN(30) {
			said += framed("12nLfgDF"[random.IntN(8)], 1, payloads[random.IntN(len(payloads))])
		}
		f.Add(said + framed("xxxCOW"[random.IntN(6)], 1, payloads[2]))
	}
	f.Fuzz(func(t *testing.T, said string) {
		exit, err := play(said, "")
		if err == nil && (!exit.Reported || exit.Code != 0 && exit.Signal != 0 || exit.Stopped) {
			t.Errorf("no error, yet %+v", exit)
		}
		if len(exit.Notes) > maxNotes || len(exit.Faults) > maxFaults {
			t.Errorf("%d notes and %d faults", len(exit.Notes), len(exit.Faults))
		}
	})
}

func TestSentFramesNeverHoldPodmansDetachKeys(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var wire bytes.Buffer
	c := newChannel(&wire)
	for range 2000 {
		payload := make([]byte, random.IntN(8))
		for i := range payload {
			payload[i] = "\x00\x10\x11a"[random.IntN(4)]
		}
		if err := c.send('D', 0x1011, payload); err != nil || bytes.Contains(wire.Bytes(), []byte{0x10, 0x11}) || bytes.HasSuffix(wire.Bytes(), []byte{0x10}) {
			t.Fatalf("%q went as %q: %v", payload, wire.Bytes(), err)
		}
		if f, err := c.receive(); err != nil || !bytes.Equal(bytes.ReplaceAll(f.payload, []byte{0x10, 0}, []byte{0x10}), payload) {
			t.Fatalf("%q came as %+v: %v", payload, f, err)
		}
	}
}
