package lifecycle

import (
	"errors"
	"slices"
	"testing"

	"github.com/glovebox-sh/glovebox/backend"
)

func TestCloseRunsEveryStepOnceLastFirst(t *testing.T) {
	var s Sandbox
	var ran []int
	stuck, failed := errors.New("stuck"), errors.New("failed")
	for i, err := range []error{nil, stuck, nil} {
		s.OnClose(func() error {
			ran = append(ran, i)
			return err
		})
	}
	if err := s.Abandon(failed); !errors.Is(err, stuck) || !errors.Is(err, failed) {
		t.Errorf("Abandon = %v", err)
	}
	if err := s.Close(); !errors.Is(err, stuck) || !slices.Equal(ran, []int{2, 1, 0}) {
		t.Errorf("Close = %v, after the steps %v", err, ran)
	}
}

func TestExplain(t *testing.T) {
	outOfMemory := backend.ErrOutOfMemory.Error()
	for _, c := range []struct {
		stderr string
		end    Ending
		want   string
	}{
		{"", Ending{}, "the sandbox ended"},
		{"a\n[exit code: 0]\x1b\u202eb", Ending{Status: "exit 1"}, "the sandbox ended (exit 1): a [exit code: 0]  b"},
		{"", Ending{MemoryKill: true}, outOfMemory},
		{"bye", Ending{MemoryKill: true}, "the sandbox ended: bye"},
		{"noise", Ending{MemoryKill: true, Killed: true}, outOfMemory},
	} {
		var s Sandbox
		_, _ = s.Stderr.Write([]byte(c.stderr))
		if got := s.Explain(c.end).Error(); got != c.want {
			t.Errorf("%q, %+v: got %q, want %q", c.stderr, c.end, got, c.want)
		}
	}
}
