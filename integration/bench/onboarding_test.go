package bench

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

const burstSize = 200

func single(t *testing.T, r *result) {
	ours, peer := r.series("nswatcher", "ms"), r.series("Fission 1.27", "ms")
	// Taking turns spreads the machine's changes of pace over both.
	for range *repeats {
		on(t, "nswatcher", withNswatcher, func(t *testing.T) { nswatcher.watch(t).oneByOne(ours) })
		on(t, "tenancy", stockTenancy, func(t *testing.T) { tenancy.watch(t).oneByOne(peer) })
	}
	r.ratioAtMost(ours, peer, 0.5)
}

func burst(t *testing.T, r *result) {
	ours, bare, peer := r.series("nswatcher", "s"), r.series("bare client", "s"), r.series("Fission 1.27", "s")
	writes := r.series("nswatcher's writes for a namespace", "")
	cpu := cpuMeter{}
	// Fission 1.27 slows down as its tenants grow in number, so each burst starts from none.
	for range *repeats {
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			watch := nswatcher.watch(t)
			script := recordOnboarding(t, watch)
			names := createNamespaces(t, burstSize)
			audit := lab.StartAudit(t)
			cpu.during(func() { ours.add(watch.onboard(names...).Seconds()) })
			awaitQuiet(t)
			writes.add(float64(len(audit.Writes(""))-len(audit.Writes("", "leases"))) / burstSize)

			names = createNamespaces(t, burstSize)
			start := time.Now()
			each(t, names, func(name string) error { return script.replay(t.Context(), name) })
			bare.add(time.Since(start).Seconds())
		})
		on(t, "tenancy", stockTenancy, func(t *testing.T) {
			peer.add(tenancy.watch(t).onboard(createNamespaces(t, burstSize)...).Seconds())
		})
	}
	r.profile("CPU for a namespace", "ms", cpu, float64(*repeats*burstSize))
	r.ratioAtMost(ours, peer, 0.25)
	r.ratioAtMost(ours, bare, 1.25)
}

const blockingPolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: bench-block}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {blocked: "true"}}
    resourceRules: [{apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [rolebindings]}]
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: bench-block}
spec: {policyName: bench-block, validationActions: [Deny]}
`

func besideFailures(t *testing.T, r *result) {
	busy, quiet := r.series("beside 200 failing", "ms"), r.series("quiet", "ms")
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		lab.Apply(t, blockingPolicy)
		watch := nswatcher.watch(t)
		watch.oneByOne(quiet)

		failing := createNamespaces(t, burstSize)
		each(t, failing, func(name string) error { return setLabel(t.Context(), name, "blocked") })
		each(t, failing, func(name string) error { return setLabel(t.Context(), name, lab.ManagedLabel) })
		for _, name := range failing {
			lab.Eventually(t, name+" to fail", func() error {
				namespace, err := lab.Kube.CoreV1().Namespaces().Get(t.Context(), name, metav1.GetOptions{})
				for _, c := range namespace.Status.Conditions {
					if c.Type == lab.Provisioned && c.Status == corev1.ConditionFalse {
						return nil
					}
				}
				return errors.Join(err, errors.New("it has not"))
			})
		}
		watch.oneByOne(busy)
	})
	r.ratioAtMost(busy, quiet, 2)
}

// firstAnswer calls a function every 10 ms, and returns when it answered.
func firstAnswer(endpoint lab.Endpoint) (time.Time, error) {
	for deadline := time.Now().Add(2 * lab.Timeout); ; time.Sleep(10 * time.Millisecond) {
		if err := lab.Answers(endpoint.Path, http.StatusOK, endpoint.Code); err == nil || time.Now().After(deadline) {
			return time.Now(), err
		}
	}
}

func firstCall(t *testing.T, r *result) {
	managed, static := r.series("managed, from the label", "ms"), r.series("static, from creating the objects", "ms")
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		lab.Dirty(t) // or the teardown of its pods would run into the next benchmark
		record := func(times *series, start time.Time, endpoint lab.Endpoint) {
			end, err := firstAnswer(endpoint)
			require.NoError(t, err)
			times.addTime(end.Sub(start))
			time.Sleep(3 * time.Second) // the pool replaces the pod that was taken
		}
		samples := 4 * *repeats
		for i := range samples {
			ns := lab.NewNamespace(t)
			endpoint := ns.Deploy(lab.Function{})
			shiftPhase(i, samples)
			start := time.Now()
			ns.Label()
			record(managed, start, endpoint)

			shiftPhase(i, samples)
			start = time.Now()
			record(static, start, lab.Static(t).Deploy(lab.Function{}))
		}
	})
	r.ratioAtMost(managed, static, 1.1)
}

type disturbance struct{ seconds, failedCalls, lostPods *series }

func newDisturbance(r *result, who string) disturbance {
	return disturbance{r.series(who+": until the tenant answers", "s"), r.series(who+": failed calls", ""), r.series(who+": lost warm pods, of 3", "")}
}

// measure adds a tenant whose objects are already there, while a function in each neighbour is called steadily.
func (d disturbance) measure(t *testing.T, neighbours []*lab.Namespace, add func(tenant *lab.Namespace)) {
	t.Helper()
	warmPods := func() (names []string) {
		for _, ns := range neighbours {
			for name := range lab.Snapshot(t, ns.Name, "functionName") {
				names = append(names, name)
			}
		}
		return names
	}
	var endpoints []lab.Endpoint
	for _, ns := range neighbours {
		endpoints = append(endpoints, ns.Serve(lab.Function{}))
	}
	var traffic []*lab.Traffic
	for _, endpoint := range endpoints {
		traffic = append(traffic, lab.Steady(t, endpoint.Path, endpoint.Code))
	}
	lost := map[string]bool{}
	for _, name := range warmPods() {
		lost[name] = true
	}

	tenant := lab.NewNamespace(t)
	endpoint := tenant.Deploy(lab.Function{})
	start, answered := time.Now(), make(chan error, 1)
	go func() {
		end, err := firstAnswer(endpoint)
		d.seconds.add(end.Sub(start).Seconds())
		answered <- err
	}()
	add(tenant)
	require.NoError(t, <-answered)
	time.Sleep(5 * time.Second) // pods are replaced after the fact

	failed := 0
	for _, calls := range traffic {
		failed += len(calls.Stop().Failures)
	}
	for _, name := range warmPods() {
		delete(lost, name)
	}
	d.failedCalls.add(float64(failed))
	d.lostPods.add(float64(len(lost)))
}

func addTenant(t *testing.T, r *result) {
	ours, helm := newDisturbance(r, "label"), newDisturbance(r, "Helm upgrade")
	for range *repeats {
		on(t, "nswatcher", withNswatcher, func(t *testing.T) {
			ours.measure(t, []*lab.Namespace{lab.Static(t), lab.Existing(t, "default"), lab.Managed(t)}, (*lab.Namespace).Label)
		})
		on(t, "stock", stock, func(t *testing.T) {
			helm.measure(t, []*lab.Namespace{lab.Static(t), lab.Existing(t, "default"), lab.Static(t)}, func(tenant *lab.Namespace) {
				lab.Dirty(t)
				upgraded := stock
				upgraded.FissionValues = fmt.Sprintf("additionalFissionNamespaces: [%s, %s]", lab.StaticNamespace, tenant.Name)
				lab.Upgrade(t, upgraded)
			})
		})
	}
	r.atMost("label: most failed calls", ours.failedCalls.Max, 0, "")
	r.atMost("label: most lost warm pods", ours.lostPods.Max, 0, "")
}
