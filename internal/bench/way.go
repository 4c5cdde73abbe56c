//go:build linux

package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// A way is one way to do a piece of work.
type way struct {
	name string
	run  func() error
	// reset, if set, takes back what run did. It is not timed.
	reset func()
	// rest lets a clean-up or a new spare finish before the next way is timed.
	rest time.Duration
	// slow ways are timed in one round of three.
	slow bool

	milliseconds []float64
}

// restAfter is the rest that a call on each backend needs, and briefRest that of anything else.
var restAfter = map[string]time.Duration{
	"native": 130 * time.Millisecond,
	"oci":    180 * time.Millisecond,
	"docker": 400 * time.Millisecond,
}

const briefRest = 50 * time.Millisecond

func (w *way) measure() {
	began := time.Now()
	must(w.run())
	w.milliseconds = append(w.milliseconds, float64(time.Since(began).Microseconds())/1000)
	w.settle()
}

func (w *way) settle() {
	if w.reset != nil {
		w.reset()
	}
	time.Sleep(w.rest)
}

func (w *way) quantile(q float64) float64 {
	sorted := slices.Sorted(slices.Values(w.milliseconds))
	return sorted[int(q*float64(len(sorted)-1)+0.5)]
}

func (w *way) median() float64 { return w.quantile(0.5) }

// compare times the ways that work in turns, so that a slow minute costs them all alike, and prints their table. It
// returns those ways.
func compare(title string, ways ...*way) []*way {
	ways = slices.DeleteFunc(ways, func(w *way) bool {
		defer w.settle()
		return !works(w.name, w.run)
	})
	for round := range *runs {
		for _, w := range ways {
			if !w.slow || round%3 == 0 {
				w.measure()
			}
		}
	}
	report(title, ways)
	return ways
}

// report gives each way's time as a multiple of the first's.
func report(title string, ways []*way) {
	if len(ways) == 0 {
		return
	}
	table(title, "Median, ms", "p95, ms", "× "+ways[0].name)
	for _, w := range byMedian(ways) {
		fmt.Printf("| %s | %.1f | %.1f | %.2f |\n", w.name, w.median(), w.quantile(0.95), w.median()/ways[0].median())
	}
}

func byMedian(ways []*way) []*way {
	return slices.SortedFunc(slices.Values(ways), func(a, b *way) int { return cmp.Compare(a.median(), b.median()) })
}

// label names a way that goes through glovebox.
func label(backend, how string) string { return "glovebox `" + backend + "`, " + how }
