package faults

import (
	"testing"
	"time"
)

var (
	// unaffected allows for a call that waits for one of two busy cores.
	unaffected = Limit{Slowest: 3 * time.Second}
	// delayed fails no call.
	delayed = Limit{}
	// restarted fails calls while the only router pod is not Ready, as stock Fission does.
	restarted = Limit{MayFail: true, Recovery: 20 * time.Second}
	// interrupted fails calls for as long as the fault lasts.
	interrupted = Limit{MayFail: true}
)

// Matrix lists the faults.
var Matrix = []Row{
	{Name: "the executor's pod is deleted", run: executorDeleted, OnStock: true, Managed: unaffected, Static: delayed, SlowestRatio: 1.25},
	{Name: "the executor is rolled", run: executorRolled, OnStock: true, Managed: unaffected, Static: delayed, SlowestRatio: 1.25},
	{Name: "the executor's container crashes", run: executorCrashes, OnStock: true, Managed: unaffected, Static: delayed},
	{Name: "the executor's sidecar is killed", run: executorSidecarKilled, Managed: unaffected, Static: delayed},
	{Name: "the new executor pod cannot pull its image", run: executorImageMissing, OnStock: true, Managed: unaffected, Static: unaffected},
	{Name: "the router's container fails its liveness probe", run: routerHangs, OnStock: true, Managed: restarted, Static: restarted},
	{Name: "the router's container crashes", run: routerCrashes, OnStock: true, Managed: restarted, Static: restarted},
	{Name: "the router's sidecar is killed", run: routerSidecarKilled, Managed: restarted, Static: restarted},
	{Name: "the router is rolled", run: routerRolled, OnStock: true, Managed: unaffected, Static: unaffected},
	{Name: "a new router pod cannot read the cluster", run: newRouterIsBlind, Managed: unaffected, Static: unaffected},
	{Name: "the only router pod cannot read the cluster", run: onlyRouterIsBlind, Managed: interrupted, Static: Limit{MayFail: true, Recovery: 30 * time.Second}},
	{Name: "the router's injection is turned off and on", run: routerInjectionToggled, Managed: Limit{MayFail: true, NotServed: true}, Static: unaffected},
	{Name: "a namespace is deleted while no router runs", run: namespaceDeletedUnseen, Managed: interrupted, Static: interrupted},
	{Name: "the API server takes seconds for each call", run: apiServerSlow, OnStock: true, Managed: unaffected, Static: unaffected},
	{Name: "the executor's node is lost", run: nodeLost, OnStock: true, Managed: unaffected, Static: interrupted},
	{Name: "the executor is killed with many functions in use", run: executorKilledInUse, OnStock: true, Managed: unaffected, Static: interrupted, RecoveryRatio: 1},
}

// Harmless is a row for a fault of nswatcher's own that no call may notice.
func Harmless(name string, inject func(*testing.T)) Row {
	return Row{Name: name, Managed: unaffected, Static: unaffected, run: func(t *testing.T, s *Scene) {
		s.strike(t)
		inject(t)
	}}
}
