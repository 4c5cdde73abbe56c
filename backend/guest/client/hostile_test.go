package client

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/backend/guest/protocol"
	"github.com/glovebox-sh/glovebox/internal/inert"
)

// A manner is how an impostor behaves besides what it says.
type manner struct {
	neverHangsUp, neverReads bool
}

// An impostor plays a guest that has been taken over. It says its lines, and then hangs up or falls silent.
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

// said returns what a guest sends for these bodies.
func said(bodies ...any) string {
	var lines strings.Builder
	guest := protocol.NewGuest(nil, &lines, nil)
	for _, body := range bodies {
		_ = guest.Send(body)
	}
	return lines.String()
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
	s := &Sandbox{Process: process, link: protocol.NewHost(process, nil), ended: make(chan struct{})}
	s.connections.sandbox = s
	go func() {
		defer close(s.ended)
		for s.running.Load() == nil {
			time.Sleep(time.Nanosecond)
		}
		s.failure = s.link.Serve(s.handle)
	}()
	exit, err = s.Run(ctx, Program{
		Start: protocol.Start{Shell: "true", Source: []byte("\x1b[2J\n"),
			TestRun: &protocol.TestRun{Collect: []string{"a"}}},
		Stdin: strings.NewReader("input"), Stdout: &output, Terminal: &protocol.Size{}, Figure: func(int, []byte) {},
		Proxy: func(_ context.Context, conn *Conn) { _, _ = io.Copy(conn, conn) },
	})
	return exit, output.String(), err
}

func TestAGuestThatBreaksTheRulesIsEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		end := said(protocol.Exit{})
		lawful := said(protocol.Output{Data: []byte("hi")}, protocol.Connect{}, protocol.Figure{Data: []byte("png")})
		exit, stdout, err := play(lawful+end+said(protocol.Output{Data: []byte("after the end")}), manner{})
		if err != nil || !exit.Reported || stdout != "hi" {
			t.Fatalf("%+v, %q, %v", exit, stdout, err)
		}
		data := make([]byte, 512<<10)
		for name, lines := range map[string]string{
			"no header":               strings.Repeat("z", 14),
			"a second welcome":        said(protocol.Welcome{}),
			"a request of the host's": said(protocol.Start{}),
			"a signal that is none":   said(protocol.Exit{Signal: 999}),
			"a status and a signal":   said(protocol.Exit{Code: 1, Signal: 9}),
			"a descriptor with none":  said(protocol.Descriptor{}),
			"a proxy with no socket":  said(protocol.Proxied{}),
			"too many figures":        said(protocol.Figure{Number: protocol.MaxFigures}),
			"too large a figure": strings.Repeat(said(protocol.Figure{Data: data}),
				protocol.MaxFigureBytes/len(data)+1),
			"a file not asked for": said(protocol.Collected{Name: "b"}),
			"too large a file": strings.Repeat(said(protocol.Collected{Name: "a", Data: data}),
				protocol.MaxCollected/len(data)+1),
		} {
			if _, _, err := play(lines+end, manner{}); !errors.Is(err, protocol.ErrCorrupt) {
				t.Errorf("%s: %v", name, err)
			}
		}
	})
}

func TestAGuestThatNeverReadsHoldsNothingUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deaf := manner{neverHangsUp: true, neverReads: true}
		if exit, _, err := play(said(protocol.Exit{Code: 3}), deaf); err != nil || exit.Code != 3 {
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
	number := func() int { return []int{0, 0, 1, 9, 127, -1, 1 << 40}[random.IntN(7)] }
	var bodies []any
	for range random.IntN(30) {
		bodies = append(bodies, []any{
			protocol.Output{Data: []byte(text())}, protocol.Note{Text: text()}, protocol.Figure{Data: []byte(text())},
			protocol.Refusal{Errno: text(), Path: text()},
			protocol.Question{Change: protocol.Change{Path: text()}},
			protocol.Connect{Address: text()},
			protocol.Query{Message: []byte(text())}, protocol.Unnamed{Bytes: int64(number())}, protocol.Notices{{}},
		}[random.IntN(9)])
	}
	exit := protocol.Exit{
		Code: number(), CPU: time.Duration(number()), PeakMemory: int64(number()),
		OwnPorts: make([]uint16, random.IntN(99)),
		Stack:    text(), Module: text(), NotFound: text(), Habit: text(), Conflict: text(),
	}
	for range random.IntN(30) {
		exit.Faults = append(exit.Faults, protocol.Fault{Errno: text(), Paths: []protocol.FaultPath{{Path: text()}}})
	}
	lines := said(append(bodies, exit)...)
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
			shown := slices.Concat(exit.Notes,
				[]string{exit.Habit, exit.Conflict, exit.Stack, exit.Module, exit.NotFound})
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
