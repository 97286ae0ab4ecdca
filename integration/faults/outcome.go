package faults

import (
	"fmt"
	"slices"
	"time"

	"nswatcher/integration/lab"
)

// Outcome is how the calls to one kind of namespace went.
type Outcome struct {
	lab.Tally
	// Recovery is the time until the longest outage ended, as the median of all functions. It is zero without one.
	Recovery time.Duration
}

func (o Outcome) String() string {
	return fmt.Sprintf("%d of %d calls failed, the slowest took %.1f s, and recovery %.1f s", len(o.Failures), o.Calls, o.Slowest.Seconds(), o.Recovery.Seconds())
}

func (s *Scene) outcome(functions []*lab.Traffic) Outcome {
	if len(functions) == 0 {
		return Outcome{}
	}
	var calls []lab.Call
	var recoveries []time.Duration
	for _, traffic := range functions {
		traffic.Stop()
		calls, recoveries = append(calls, traffic.Calls()...), append(recoveries, s.recovery(traffic.Calls()))
	}
	slices.Sort(recoveries)
	return Outcome{Tally: lab.TallyOf(calls), Recovery: recoveries[len(recoveries)/2]}
}

// recovery takes an outage to be a time without a good answer that is clearly longer than the time between calls.
func (s *Scene) recovery(calls []lab.Call) (recovery time.Duration) {
	longest, last := s.interval+time.Second/2, calls[0].Start
	for _, call := range calls {
		if call.Err != nil {
			continue
		}
		if gap := call.End.Sub(last); gap > longest && call.End.After(s.since) {
			longest, recovery = gap, call.End.Sub(s.since)
		}
		last = call.End
	}
	return recovery
}
