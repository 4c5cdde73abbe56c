package audit

import (
	"fmt"
	"testing"

	"github.com/glovebox-sh/glovebox/plugin/internal/gate"
)

func TestRefusalsCannotCrowdOutWhatWasReached(t *testing.T) {
	var last Line
	log := Log{Observe: func(line Line) { last = line }, Mask: func(s string) string { return s }}
	record := log.NewRecord(Origin{}, Line{})
	for n := range 120 {
		for range 2 {
			record.AddDecision(gate.Decision{Target: fmt.Sprintf("refused%d:80", n%110), Reason: "no rule"})
		}
	}
	for n := range 200 {
		record.AddDecision(gate.Decision{Target: fmt.Sprintf("reached%d:80", n), Allowed: true})
	}
	record.End(Outcome{Status: "ok"})
	if len(last.Network) != 300 || last.Network[299].Target != "reached199:80" || last.NetworkOmitted != 20 {
		t.Errorf("%d decisions, with %d omitted", len(last.Network), last.NetworkOmitted)
	}
}
