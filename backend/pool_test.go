package backend

import (
	"context"
	"errors"
	"math/rand"
	"os"
	"reflect"
	"sync"
	"testing"
	"testing/quick"
	"testing/synctest"
	"time"
)

// A ledger is a Backend that only counts; the conformance suite runs real ones through the pool.
type ledger struct {
	Backend
	mu            sync.Mutex
	started, open int
	down          bool
	closeErr      error
}

type entry struct {
	Process
	ledger *ledger
	number int
}

func (l *ledger) Start(context.Context, Spec) (Process, error) {
	time.Sleep(time.Second)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.down {
		return nil, errors.New("the engine is down")
	}
	l.started++
	l.open++
	return &entry{ledger: l, number: l.started}, nil
}

func (e *entry) Close() error {
	e.ledger.mu.Lock()
	defer e.ledger.mu.Unlock()
	e.ledger.open--
	return e.ledger.closeErr
}

// settle lets starts finish, and checks how many sandboxes are open.
func (l *ledger) settle(t *testing.T, want int) {
	t.Helper()
	time.Sleep(time.Minute)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open != want {
		t.Fatalf("%d sandboxes are open, want %d", l.open, want)
	}
}

func withPool(t *testing.T, opts PoolOptions, test func(*testing.T, *Pool, *ledger)) {
	synctest.Test(t, func(t *testing.T) {
		l := &ledger{}
		p := NewPool(l, opts)
		test(t, p, l)
		_ = p.Close()
		l.settle(t, 0)
	})
}

// use runs one call, and returns the number of its sandbox if that was a spare.
func use(t *testing.T, p *Pool, spec Spec) int {
	process, err := p.Start(t.Context(), spec)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer process.Close()
	if s, ok := process.(*spare); ok {
		return s.Process.(*entry).number
	}
	return 0
}

func TestPoolHandsOutEachSpareOnceAndRefills(t *testing.T) {
	withPool(t, PoolOptions{Size: 2}, func(t *testing.T, p *Pool, l *ledger) {
		p.Warm(Spec{})
		l.settle(t, 2)
		var seen sync.Map
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() {
				if n := use(t, p, Spec{}); n != 0 {
					if _, twice := seen.LoadOrStore(n, true); twice {
						t.Errorf("sandbox %d was used twice", n)
					}
				}
			})
		}
		calls.Wait()
		l.settle(t, 2)
		if use(t, p, Spec{}) == 0 || use(t, p, Spec{Env: []string{"A=1"}}) != 0 ||
			use(t, p, Spec{Links: []Link{{"/a", "/b"}}}) != 0 {
			t.Error("a spare must serve its own Spec, and no other")
		}
	})
}

func TestPoolHasACapAndExpires(t *testing.T) {
	withPool(t, PoolOptions{Size: 2, Max: 3, Idle: time.Hour}, func(t *testing.T, p *Pool, l *ledger) {
		for uid := range 5 {
			p.Warm(Spec{UID: uid})
		}
		l.settle(t, 3)
		time.Sleep(time.Hour)
		l.settle(t, 0)
	})
}

func TestPoolDropsASpareWhoseMountWasReplaced(t *testing.T) {
	dir := t.TempDir() + "/workspace"
	withPool(t, PoolOptions{Size: 1}, func(t *testing.T, p *Pool, l *ledger) {
		spec := Spec{Mounts: []Mount{{Path: dir}}}
		for range 2 {
			if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755)); err != nil {
				t.Fatal(err)
			}
			if use(t, p, spec) != 0 {
				t.Error("a spare of the old folder was used")
			}
			l.settle(t, 1)
		}
		if use(t, p, spec) == 0 {
			t.Error("a current spare was not used")
		}
	})
}

func TestPoolRecoversWithItsEngine(t *testing.T) {
	withPool(t, PoolOptions{Size: 2}, func(t *testing.T, p *Pool, l *ledger) {
		l.down = true
		p.Warm(Spec{})
		if _, err := p.Start(t.Context(), Spec{}); err == nil || err.Error() != "the engine is down" {
			t.Fatal(err)
		}
		l.settle(t, 0)
		l.down = false
		use(t, p, Spec{})
		l.settle(t, 2)
	})
}

func TestPoolCallerCanGiveUp(t *testing.T) {
	withPool(t, PoolOptions{Size: 1}, func(t *testing.T, p *Pool, l *ledger) {
		p.Warm(Spec{})
		for range 5 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Microsecond)
			defer cancel()
			if _, err := p.Start(ctx, Spec{}); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
		}
		l.settle(t, 2) // Each caller leaves the same spare for the next.
	})
}

func TestPoolReportsASpareThatItCouldNotClose(t *testing.T) {
	withPool(t, PoolOptions{Size: 1}, func(t *testing.T, p *Pool, l *ledger) {
		l.closeErr = errors.New("the container is stuck")
		p.Warm(Spec{})
		l.settle(t, 1)
		if err := p.Close(); !errors.Is(err, l.closeErr) {
			t.Fatal(err)
		}
	})
}

func TestEveryFieldTellsSpecsApart(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	for i := range reflect.TypeFor[Spec]().NumField() {
		var spec Spec
		field := reflect.ValueOf(&spec).Elem().Field(i)
		for field.IsZero() || field.Kind() == reflect.Slice && field.Len() == 0 {
			value, _ := quick.Value(field.Type(), random)
			field.Set(value)
		}
		if spec.equal(Spec{}) || !spec.equal(spec.clone()) {
			t.Errorf("the field %s is not compared", reflect.TypeFor[Spec]().Field(i).Name)
		}
	}
}
