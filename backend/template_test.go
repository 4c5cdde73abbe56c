package backend

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"
)

// A forkingLedger is a ledger that also counts templates and their forks.
type forkingLedger struct {
	ledger
	templates []*countedTemplate
	refusals  int
	refuse    bool
}

type countedTemplate struct {
	ledger       *forkingLedger
	forks        int
	dead, closed bool
}

func (l *forkingLedger) Template(context.Context, Spec) (Template, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.refuse {
		l.refusals++
		return nil, errors.New("no namespaces")
	}
	t := &countedTemplate{ledger: l}
	l.templates = append(l.templates, t)
	return t, nil
}

func (t *countedTemplate) Fork(context.Context) (Process, error) {
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	if t.dead || t.closed {
		return nil, errors.New("the template has ended")
	}
	t.forks++
	t.ledger.open++
	return &entry{ledger: &t.ledger.ledger}, nil
}

func (t *countedTemplate) Close() error {
	t.ledger.mu.Lock()
	defer t.ledger.mu.Unlock()
	t.closed = true
	return nil
}

// withForkingPool gives test a function that makes a call and lets the pool refill.
func withForkingPool(t *testing.T, fork bool, test func(call func(Spec), l *forkingLedger)) {
	synctest.Test(t, func(t *testing.T) {
		l := &forkingLedger{}
		p := NewPool(l, PoolOptions{Size: 1, Fork: fork})
		test(func(spec Spec) {
			use(t, p, spec)
			time.Sleep(refillDelay)
			synctest.Wait()
		}, l)
		_ = p.Close()
		l.settle(t, 0)
		for i, template := range l.templates {
			if !template.closed {
				t.Errorf("template %d outlived the pool", i)
			}
		}
	})
}

func TestPoolForksOnlyIfAllAgree(t *testing.T) {
	for _, c := range []struct{ option, forkable, works bool }{
		{true, true, true}, {false, true, true}, {true, false, true}, {true, true, false},
	} {
		withForkingPool(t, c.option, func(call func(Spec), l *forkingLedger) {
			l.refuse = !c.works
			for range 5 {
				call(Spec{Forkable: c.forkable})
			}
			forked := len(l.templates) == 1 && l.templates[0].forks == 5 && l.started == 1
			if forked != (c.option && c.forkable && c.works) || l.refusals > 1 {
				t.Errorf("%+v: %d templates, %d refusals, %d starts", c, len(l.templates), l.refusals, l.started)
			}
		})
	}
}

func TestPoolForksAgainOnceAFaultHasPassed(t *testing.T) {
	withForkingPool(t, true, func(call func(Spec), l *forkingLedger) {
		l.refuse = true
		call(Spec{Forkable: true})
		l.refuse = false
		time.Sleep(templateRetry)
		call(Spec{Forkable: true})
		if l.refusals != 1 || len(l.templates) != 1 || l.templates[0].forks == 0 {
			t.Errorf("%d refusals, and the templates %v", l.refusals, l.templates)
		}
	})
}

func TestPoolStartsATemplatesSuccessorAhead(t *testing.T) {
	withForkingPool(t, true, func(call func(Spec), l *forkingLedger) {
		for range templateForks - 1 {
			call(Spec{Forkable: true})
		}
		if len(l.templates) != 2 || l.templates[1].forks != 0 {
			t.Fatalf("before the first is used up there are the templates %v", l.templates)
		}
		for range 3 {
			call(Spec{Forkable: true})
		}
		if len(l.templates) != 2 || l.templates[0].forks != templateForks || l.templates[1].forks != 2 {
			t.Errorf("then there are %d, with %+v and %+v", len(l.templates), l.templates[0], l.templates[1])
		}
	})
}

func TestPoolReplacesATemplate(t *testing.T) {
	dir := t.TempDir() + "/workspace"
	spec := Spec{Forkable: true, Mounts: []Mount{{Path: dir}}}
	for name, outdate := range map[string]func(func(Spec), *countedTemplate){
		"dead": func(_ func(Spec), first *countedTemplate) { first.dead = true },
		"old":  func(func(Spec), *countedTemplate) { time.Sleep(templateAge) },
		"whose mount was replaced": func(func(Spec), *countedTemplate) {
			_ = errors.Join(os.Remove(dir), os.Mkdir(dir, 0o755))
		},
		"much used": func(call func(Spec), _ *countedTemplate) {
			for range templateForks {
				call(spec)
			}
		},
		"crowded out": func(call func(Spec), _ *countedTemplate) {
			for uid := range maxTemplates {
				call(Spec{Forkable: true, UID: uid})
			}
		},
	} {
		_ = os.Mkdir(dir, 0o755)
		withForkingPool(t, true, func(call func(Spec), l *forkingLedger) {
			call(spec)
			outdate(call, l.templates[0])
			call(spec)
			call(spec)
			if last := l.templates[len(l.templates)-1]; !l.templates[0].closed || last.closed || last.forks == 0 {
				t.Errorf("a template %s: the first is %+v, and the last %+v", name, l.templates[0], last)
			}
		})
	}
}
