// Package faults is the fault matrix. Each row injects one fault under steady, concurrent calls. The tests assert
// on the outcome with nswatcher, and the benchmarks run the same rows on stock Fission beside it.
package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"

	"nswatcher/integration/lab"
)

// Row is one fault.
type Row struct {
	Name string
	// OnStock is true if stock Fission can have the same fault.
	OnStock bool
	// Managed and Static are what calls to each kind of namespace may suffer.
	Managed, Static Limit
	// SlowestRatio and RecoveryRatio, if set, bound a managed function's figure by that of a static one.
	SlowestRatio, RecoveryRatio float64

	// run prepares, calls Scene.strike, injects the fault, and returns once the fault is over.
	run func(t *testing.T, s *Scene)
}

// Limit is what calls may suffer. The zero value allows no failed call.
type Limit struct {
	MayFail bool
	// NotServed allows HTTP 404, which is otherwise a wrong answer.
	NotServed bool
	// Slowest and Recovery are not limited if they are zero.
	Slowest, Recovery time.Duration
}

// Scene is what a fault strikes.
type Scene struct {
	// Tenant is nil on stock Fission.
	Tenant *lab.Namespace
	// Managed and Static are the functions that are called.
	Managed, Static []lab.Endpoint
	// Tenants and StaticFunctions size the row that needs many functions.
	Tenants, StaticFunctions int

	interval        time.Duration
	managed, static []*lab.Traffic
	// since is the moment from which the recovery is timed.
	since time.Time
}

// OnePod makes waiting calls share a cold start. Otherwise stock Fission starts a pod for each of them, one
// after another, and the calls would time out with or without nswatcher.
var OnePod = lab.Function{Edit: func(f *fv1.Function) { f.Spec.Concurrency, f.Spec.RequestsPerPod = 1, 1000 }}

// NewScene serves a static function and, unless the install is stock Fission, a managed one.
func NewScene(t *testing.T, install lab.Install) Scene {
	t.Helper()
	scene := Scene{Static: []lab.Endpoint{lab.Static(t).Serve(OnePod)}}
	if !install.NoNswatcher {
		scene.Tenant = lab.Managed(t)
		scene.Managed = []lab.Endpoint{scene.Tenant.Serve(OnePod)}
	}
	return scene
}

// Run injects the fault, and returns once every function answers again.
func (r Row) Run(t *testing.T, scene Scene) (managed, static Outcome) {
	t.Helper()
	if scene.Tenant != nil {
		scene.Tenant = scene.Tenant.For(t)
	}
	r.run(t, &scene)
	awaitAnswers(t, 5, scene.managed, scene.static)
	return scene.outcome(scene.managed), scene.outcome(scene.static)
}

// strike starts the calls. The fault comes next.
func (s *Scene) strike(t *testing.T) {
	t.Helper()
	s.interval = max(100*time.Millisecond, time.Duration(len(s.Managed)+len(s.Static))*25*time.Millisecond)
	start := func(endpoints []lab.Endpoint) (traffic []*lab.Traffic) {
		for _, endpoint := range endpoints {
			traffic = append(traffic, lab.Concurrent(t, endpoint.Path, endpoint.Code, s.interval))
		}
		return traffic
	}
	s.managed, s.static = start(s.Managed), start(s.Static)
	awaitAnswers(t, 2, s.managed, s.static)
	s.since = time.Now()
}

// awaitAnswers waits until each function has answered so many new calls in a row.
func awaitAnswers(t *testing.T, count int, groups ...[]*lab.Traffic) {
	t.Helper()
	from := time.Now()
	for _, traffic := range slices.Concat(groups...) {
		lab.Eventually(t, "calls to be answered", func() error {
			calls := slices.DeleteFunc(traffic.Calls(), func(c lab.Call) bool { return c.Start.Before(from) })
			if len(calls) < count {
				return fmt.Errorf("only %d have ended", len(calls))
			}
			for _, call := range calls[len(calls)-count:] {
				if call.Err != nil {
					return call.Err
				}
			}
			return nil
		})
	}
}
