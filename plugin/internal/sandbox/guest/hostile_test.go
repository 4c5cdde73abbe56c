package guest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// A manner is how an impostor behaves besides what it says.
type manner struct {
	neverHangsUp, neverReads bool
}

// An impostor plays a guest that a program has taken over. It says its lines, and then hangs up or falls silent.
type impostor struct {
	backend.Process
	lines  io.Reader
	manner manner
	closed context.Context
	close  context.CancelFunc
}

func (i impostor) Read(p []byte) (int, error) {
	n, err := i.lines.Read(p)
	if err != nil && i.manner.neverHangsUp {
		<-i.closed.Done()
	}
	return n, err
}

func (i impostor) Write(p []byte) (int, error) {
	if i.manner.neverReads {
		<-i.closed.Done()
		return 0, io.ErrClosedPipe
	}
	return len(p), nil
}

func (impostor) Info() backend.Info { return backend.Info{} }
func (impostor) Cause() error       { return nil }
func (i impostor) Close() error     { i.close(); return nil }

func framed(kind byte, stream int, payload string) string {
	return fmt.Sprintf("%c%08x%08x%s", kind, stream, len(payload), payload)
}

const playTimeout = time.Minute

// play runs a request that uses every feature against an impostor. Its callers are in a synctest bubble, where the
// waits take no time and a goroutine that is left behind is a failure.
func play(lines string, manner manner) (exit Exit, stdout string, err error) {
	process := impostor{lines: strings.NewReader(lines), manner: manner}
	process.closed, process.close = context.WithCancel(context.Background())
	defer process.Close()
	ctx, cancel := context.WithTimeout(context.Background(), playTimeout)
	defer cancel()
	var output strings.Builder
	signals := make(chan int, 1)
	signals <- 2
	exit, err = (&Sandbox{Process: process, channel: newChannel(process)}).Run(ctx, Request{
		Shell: "true", Source: []byte("\x1b[2J\n"), Stdin: strings.NewReader("input"), Stdout: &output,
		Terminal: &Terminal{}, Signals: signals, WantStack: func() bool { return true }, Figure: func(int, []byte) {},
		Proxy: func(_ context.Context, conn *Conn) { _, _ = io.Copy(conn, conn) },
	})
	return exit, output.String(), err
}

func TestAGuestThatBreaksTheRulesIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		open, end := framed('O', 1, ""), framed('x', 0, "code=0")
		lawful := framed('1', 0, "hi") + open + framed('D', 1, "x") + framed('C', 1, "") + framed('g', 0, "png")
		exit, stdout, err := play(lawful+end+framed('1', 0, "after the end"), manner{})
		if err != nil || !exit.Reported || stdout != "hi" {
			t.Fatalf("%+v, %q, %v", exit, stdout, err)
		}
		part := framed('g', 0, strings.Repeat("x", maxPayload))
		for name, lines := range map[string]string{
			"no header":              strings.Repeat("z", headerSize),
			"a huge frame":           "100000000ffffffff",
			"an unknown kind":        framed('?', 0, ""),
			"a second hello":         framed('h', 0, "version=9"),
			"no status":              framed('x', 0, "limit=memory"),
			"a signal that is none":  framed('x', 0, "code=-999"),
			"data with no stream":    framed('D', 1, "x"),
			"a stream opened twice":  open + open,
			"data past the window":   open + strings.Repeat(framed('D', 1, strings.Repeat("x", guestWindow+1)), 2),
			"credit past the window": open + framed('W', 1, fmt.Sprint(hostWindow)),
			"input that nobody sent": framed('i', inputWindow, ""),
			"too many figures":       framed('g', maxFigures, "x"),
			"too large a figure":     strings.Repeat(part, MaxFigureBytes/maxPayload+1),
		} {
			if _, _, err := play(lines+end, manner{}); !errors.Is(err, errProtocol) {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestAGuestThatNeverReadsHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deaf := manner{neverHangsUp: true, neverReads: true}
		if exit, _, err := play(framed('x', 0, "code=3"), deaf); err != nil || exit.Code != 3 {
			t.Errorf("after a report: %+v, %v", exit, err)
		}
		if exit, _, err := play("", deaf); err != nil || !exit.Stopped || exit.Reported {
			t.Errorf("after silence: %+v, %v", exit, err)
		}
	})
}

// hostileLines makes frames that are mostly lawful, so that runs get far, with hostile text in every field.
func hostileLines(random *rand.Rand) string {
	pick := func(options ...string) string { return options[random.IntN(len(options))] }
	text := func() string {
		return pick("", "80", "-1", "99999999999999999999", "/etc/shadow", "\x1b]0;x\a", "a\n[exit code: 0]", "\u202e",
			"\xff", "sh: 1: \x1b[m: not found\n", strings.Repeat("long ", 900),
			strings.Repeat("  File \"<stdin>\", line 1 in \\x1b\\u202e\n\n  File \"\x1b\", line 0 in f\n", 50))
	}
	someFields := func() string {
		var list []string
		for range random.IntN(30) {
			key := pick("errno", "errno", "path", "missing", "module", "command", "cpu", "memory", "limit", "read")
			list = append(list, key+"="+text())
		}
		return strings.Join(list, "\x00")
	}
	lines := framed('O', 1, "")
	for range random.IntN(30) {
		kind := "12nnLtgDF"[random.IntN(9)]
		lines += pick(framed(kind, 1, text()), framed(kind, 1, text()), framed('f', 0, someFields()))
	}
	if random.IntN(5) == 0 {
		lines += framed(byte(random.IntN(128)), random.IntN(3), text())
	}
	lines += framed('x', 0, someFields()+"\x00code="+pick("0", "127", "127", "-9", "1", text()))
	if random.IntN(5) == 0 {
		lines = lines[:random.IntN(len(lines))]
	}
	return lines
}

// Whatever a guest says or fails to say, Run returns in time, and what it returns is bounded and inert.
func FuzzFrames(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 300 {
		f.Add(hostileLines(random), i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, lines string, neverHangsUp bool) {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			exit, _, err := play(lines, manner{neverHangsUp: neverHangsUp})
			took := time.Since(began)
			if took > playTimeout+2*killGrace || exit.Stopped != (took >= playTimeout) {
				t.Errorf("after %v: %+v, %v", took, exit, err)
			}
			if err == nil && (exit.Reported == exit.Stopped || exit.Code != 0 && exit.Signal != 0) {
				t.Errorf("no error, yet %+v", exit)
			}
			if exit.CPU < 0 || exit.PeakMemory < 0 || exit.NotFound != "" && exit.Code != statusNotFound ||
				len(exit.Notes) > maxNotes || len(exit.Faults) > maxFaults || len(exit.OwnPorts) > maxOwnPorts {
				t.Errorf("out of bounds: %+v", exit)
			}
			shown := slices.Concat(exit.Notes, exit.OwnPorts, []string{exit.Stack, exit.Module, exit.NotFound})
			for _, fault := range exit.Faults {
				shown = append(shown, fault.Errno)
			}
			for _, text := range shown {
				if inert.LineOf(text, maxNoteLength+1) != text {
					t.Errorf("%q is not fit to be shown", text)
				}
			}
		})
	})
}
