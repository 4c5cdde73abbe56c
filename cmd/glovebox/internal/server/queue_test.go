package server

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/glovebox-sh/glovebox/plugin"
)

type ticket struct {
	lane    *lane
	release func()
	err     error
	cancel  context.CancelFunc
}

func (q *queue) ask(l *lane) *ticket { return q.askFor(l, need{}) }

func (q *queue) askFor(l *lane, n need) *ticket {
	ctx, cancel := context.WithCancel(context.Background())
	t := &ticket{lane: l, cancel: cancel}
	go func() { t.release, t.err = q.admit(ctx, l, n) }()
	synctest.Wait()
	return t
}

func (t *ticket) end() {
	t.cancel()
	if synctest.Wait(); t.release != nil {
		t.release()
	}
	synctest.Wait()
}

func (t *ticket) busy() bool {
	coded, ok := errors.AsType[*plugin.Error](t.err)
	return ok && coded.Code == "busy"
}

func TestACallThatComesAgainKeepsItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, l := &queue{places: places{limit: 1}, maxQueued: 6, maxWait: time.Minute}, &lane{places: places{limit: 1}}
		running, fresh := q.ask(l), q.ask(l)
		again := q.askFor(l, need{since: time.Now().Add(-time.Second)})
		if running.end(); again.release == nil || fresh.release != nil {
			t.Error("the later call went first")
		}
		again.end()
		fresh.end()
	})
}

func TestQueueTakesTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &queue{places: places{limit: 1}, maxQueued: 6, maxWait: time.Minute}
		lanes := map[rune]*lane{'a': {places: places{limit: 1}}, 'b': {places: places{limit: 1}},
			'c': {places: places{limit: 1}}}
		const arrivals = "aaaaaaaabbc"
		var tickets []*ticket
		for _, name := range arrivals {
			tickets = append(tickets, q.ask(lanes[name]))
		}
		var served, refused []int
		for q.running > 0 {
			i := slices.IndexFunc(tickets, func(t *ticket) bool { return t.release != nil })
			served = append(served, i)
			tickets[i].end()
			tickets[i].release = nil
		}
		for i, each := range tickets {
			if each.busy() {
				refused = append(refused, i)
			}
		}
		if !slices.Equal(served, []int{0, 8, 10, 1, 9, 2, 3}) || !slices.Equal(refused, []int{4, 5, 6, 7}) {
			t.Errorf("of %s, %v were served and %v refused", arrivals, served, refused)
		}
	})
}

func TestQueueGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, l := &queue{places: places{limit: 1}, maxQueued: 1, maxWait: time.Minute}, &lane{places: places{limit: 1}}
		q.ask(l)
		second := q.ask(l)
		time.Sleep(time.Minute + 1)
		if synctest.Wait(); !second.busy() || !strings.Contains(second.err.Error(), "1m0s") || q.queued != 0 {
			t.Errorf("got %v, with %d queued", second.err, q.queued)
		}
	})
}

func TestQueueKeepsItsCaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			q := &queue{places: places{limit: 1 + random.IntN(4)}, maxQueued: 1 + random.IntN(4), maxWait: time.Minute}
			lanes := []*lane{{places: places{limit: 1}}, {places: places{limit: 2}}, {places: places{limit: 4}}}
			var tickets []*ticket
			defer func() {
				for _, each := range tickets {
					each.end()
				}
				if q.running != 0 || q.queued != 0 || len(q.lanes) != 0 {
					t.Errorf("%d places are lost, and %d wait", q.running, q.queued)
				}
			}()
			for range 60 {
				if step := random.IntN(100); step < 60 || len(tickets) == 0 {
					tickets = append(tickets, q.ask(lanes[step%3]))
				} else {
					i := step % len(tickets)
					tickets[i].end()
					tickets = slices.Delete(tickets, i, i+1)
				}
				running, waiting, all, queued := map[*lane]int{}, map[*lane]int{}, 0, 0
				for _, each := range tickets {
					if each.release != nil {
						running[each.lane]++
						all++
					} else if each.err == nil {
						waiting[each.lane]++
						queued++
					}
				}
				for _, l := range lanes {
					needless := waiting[l] > 0 && running[l] < l.limit && all < q.limit
					if needless || running[l] > l.limit || all > q.limit || queued > q.maxQueued {
						t.Fatalf("%d run (%d in a lane for %d) and %d wait", all, running[l], l.limit, queued)
					}
				}
			}
		})
	}
}

func TestJobsLeaveAQuarter(t *testing.T) {
	for limit, want := range map[int]int{1: 1, 2: 1, 3: 2, 4: 3, 5: 3, 16: 12} {
		synctest.Test(t, func(t *testing.T) {
			q := &queue{places: places{limit: limit}, maxQueued: 100, maxWait: time.Minute}
			lanes := []*lane{{places: q.places}, {places: q.places}}
			for i := range 2 * limit {
				defer q.askFor(lanes[i%2], need{lasting: true}).end()
			}
			jobs := q.running
			foreground := q.ask(lanes[0])
			defer foreground.end()
			if jobs != want || limit > 1 && foreground.release == nil {
				t.Errorf("jobs hold %d of %d places, and a foreground call makes that %d", jobs, limit, q.running)
			}
		})
	}
}
