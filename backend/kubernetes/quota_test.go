package kubernetes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/glovebox-sh/glovebox/backend"
	"github.com/glovebox-sh/glovebox/internal/testenv"
)

// This test is not parallel, as its Pods fill the quota on memory limits that deploy/ sets.
func TestSparesYieldToCalls(t *testing.T) {
	f := newFixture(t)
	spec := f.bare(echo)
	spec.Limits.Memory = 50 << 30 // two fit

	// The pool is another glovebox's.
	pool := backend.NewPool(newFixture(t), backend.PoolOptions{Size: 2})
	defer pool.Close()
	pool.Warm(spec)
	testenv.Await(t, "two spares are waiting", func() bool {
		var spares corev1.PodList
		_ = do(t.Context(), f.admin.pods("GET").Param("labelSelector", spareLabel+","+attachedLabel), &spares)
		return len(spares.Items) == 2
	})
	inUse := must(pool.Start(t.Context(), spec))
	defer inUse.Close()
	f.ask(inUse, "kept")

	if got := f.ask(f.start(spec), "room"); got != "room" {
		t.Errorf("the call got %q", got)
	}
	_, err := f.Start(t.Context(), spec)
	wantError(t, err, "exceeded quota")
	if got := f.ask(inUse, "alive"); got != "alive" {
		t.Errorf("a spare that was in use got %q", got)
	}

	// The spare that made room must fail before it takes any work.
	if gone, err := pool.Start(t.Context(), spec); err == nil {
		defer gone.Close()
		if _, err := gone.Write([]byte("work\n")); err == nil {
			t.Error("a deleted spare took work")
		}
	}
}
