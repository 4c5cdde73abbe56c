package environment

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

func TestALaterCallJoinsAnAbandonedInstallation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all installations
		defer all.close()
		var heard []string
		tell := Listeners{Observe: func(d gate.Decision) { heard = append(heard, d.Target) }}
		failed, finish := errors.New("its own error"), make(chan struct{})
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		err := all.await(gone, "key", tell, nil, func(_ context.Context, tell Listeners) error {
			<-finish
			tell.Observe(gate.Decision{Target: "index"})
			return failed
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("the first call got %v", err)
		}
		err = all.await(t.Context(), "key", tell, func() { close(finish) }, nil)
		if !errors.Is(err, failed) || fmt.Sprint(heard) != "[index]" {
			t.Errorf("the second call got %v, and heard of %v", err, heard)
		}
	})
}

func TestFewInstallationsGoOnUnattended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var all installations
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		stopped := make(chan int, 10)
		for i := range maxAbandoned + 1 {
			_ = all.await(gone, fmt.Sprint(i), Listeners{}, nil, func(ctx context.Context, _ Listeners) error {
				<-ctx.Done()
				stopped <- i
				return ctx.Err()
			})
		}
		if synctest.Wait(); len(stopped) != 1 || <-stopped != maxAbandoned {
			t.Error("the newest, and no other, must be stopped")
		}
		if all.close(); len(stopped) != maxAbandoned {
			t.Errorf("closing stopped %d", len(stopped))
		}
	})
}
