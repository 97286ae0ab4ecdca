package check

import (
	"context"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/injection"
)

const admissionCheck check = "admission"

// admission creates each of Fission's pods, with the sidecar, in a server-side dry run.
func (c *cluster) admission(ctx context.Context) []finding {
	if c.workloadsErr != nil {
		return nil // fissionSettings reports this error.
	}
	findings := slices.Concat(parallelMap(c.workloads, func(w workload) []finding { return c.dryRun(ctx, w) })...)
	return orPass(slices.Compact(findings), admissionCheck.pass("the cluster admits the pods of all %d components with the sidecar", len(c.workloads)))
}

func (c *cluster) dryRun(ctx context.Context, w workload) []finding {
	injected, err := c.injected.Inject(w.pod)
	if err != nil {
		return nil // fissionSettings reports this error.
	}
	refusal, err := injection.DryRun(ctx, c.client.CoreV1().Pods(c.fissionNamespace), w.Name, injected, injection.Stock(w.pod))
	switch {
	case err != nil:
		return []finding{admissionCheck.unknown("whether the cluster admits pods with the sidecar", err).skippedIfForbidden()}
	case refusal == nil:
		return nil
	case refusal.StockToo:
		return []finding{admissionCheck.warn("a new pod of %s would be refused, with or without the sidecar: %s", w.Name, refusal.Cause).
			withSymptom("the injector does not replace its pods").withFix("%s", refusal.Fix())}
	default:
		return []finding{admissionCheck.fail("a pod of %s with the sidecar would be refused: %s", w.Name, refusal.Cause).
			withSymptom("the injector does not replace its pods, and if a pod that has the sidecar is deleted, no new pod replaces it").withFix("%s", refusal.Fix())}
	}
}

// injectorEgress checks that the injector can reach the API server, which no dry run shows before the install. If the
// injector never becomes ready, its webhook rejects all of Fission's pods.
func (c *cluster) injectorEgress(ctx context.Context) []finding {
	const id check = "injector-egress"
	if c.workloadsErr != nil {
		return nil
	}
	list, err := c.client.NetworkingV1().NetworkPolicies(c.fissionNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil // closedFissionPorts reports this error.
	}
	egress := policiesSelecting(list.Items, names.InjectorLabels(), networkingv1.PolicyTypeEgress)
	if allowsEgress(egress, func(rule networkingv1.NetworkPolicyEgressRule) bool { return reachesAddresses(rule.To) }) {
		return nil
	}
	return []finding{id.warn("no NetworkPolicy lets the injector reach the API server").withSymptom("it never becomes ready, so Fission's pods cannot be created").
		withFix("allow egress to the API server for pods labelled %s, as you do for Fission's", names.InjectorLabels())}
}
