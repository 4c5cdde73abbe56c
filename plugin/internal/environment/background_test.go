package environment

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

func TestFewInstallationsGoOnUnattended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBackground()
		gone, cancel := context.WithCancel(t.Context())
		cancel()
		stopped := make(chan int, 10)
		for i := range maxAbandoned + 1 {
			err := b.run(gone, Listeners{}, func(ctx context.Context, listeners Listeners) error {
				<-ctx.Done()
				listeners.Progress("nobody hears this")
				listeners.Observe(gate.Decision{Target: "index"})
				stopped <- i
				return nil
			})
			if !errors.Is(err, context.Canceled) {
				t.Errorf("the call got %v", err)
			}
		}
		if synctest.Wait(); len(stopped) != 1 || <-stopped != maxAbandoned {
			t.Error("the newest, and no other, must be stopped")
		}
		if b.close(); len(stopped) != maxAbandoned {
			t.Errorf("closing stopped %d", len(stopped))
		}
		var heard []string
		for range 2 {
			b.audit(Listeners{Observe: func(d gate.Decision) { heard = append(heard, d.Target) }})
		}
		if fmt.Sprint(heard) != "[index]" {
			t.Errorf("later calls heard of %v", heard)
		}
	})
}
