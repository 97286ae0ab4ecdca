package check

import (
	"context"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/agent/inject"
	"nswatcher/internal/dryrun"
	"nswatcher/internal/names"
)

const admissionCheck check = "admission"

// admission submits each of Fission's pods, with the sidecar, as a server-side dry run.
func (c *cluster) admission(ctx context.Context) []finding {
	if c.workloadsErr != nil {
		return nil // hostSettings says that Fission's workloads are unknown.
	}
	findings := slices.Concat(each(c.workloads, func(w workload) []finding { return c.dryRun(ctx, w) })...)
	return orElse(slices.Compact(findings), admissionCheck.pass("the cluster admits the pods of all %d components with the sidecar", len(c.workloads)))
}

func (c *cluster) dryRun(ctx context.Context, w workload) []finding {
	injected, err := c.injected.Inject(w.pod)
	if err != nil {
		return nil // hostSettings reports this.
	}
	refusal, err := dryrun.Submit(ctx, c.client.CoreV1().Pods(c.home), w.Name, injected, inject.Stock(w.pod))
	switch {
	case err != nil:
		return []finding{admissionCheck.unknown("whether the cluster admits pods with the sidecar", err).skippedIfForbidden()}
	case refusal == nil:
		return nil
	case refusal.StockToo:
		return []finding{admissionCheck.warn("a new pod of %s would be refused, with or without the sidecar: %s", w.Name, refusal.Cause).
			causing("the injector does not replace its pods").curedBy("%s", refusal.Fix())}
	default:
		return []finding{admissionCheck.fail("a pod of %s with the sidecar would be refused: %s", w.Name, refusal.Cause).
			causing("the injector does not replace its pods, and a pod with the sidecar that is lost is not replaced either").curedBy("%s", refusal.Fix())}
	}
}

// injectorEgress covers what no dry run can show before the install: an injector that never starts refuses all of Fission's pods.
func (c *cluster) injectorEgress(ctx context.Context) []finding {
	const id check = "injector-egress"
	if c.workloadsErr != nil {
		return nil
	}
	list, err := c.client.NetworkingV1().NetworkPolicies(c.home).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil // widenedPolicies says that the policies are unknown.
	}
	outward := governing(list.Items, names.InjectorLabels(), networkingv1.PolicyTypeEgress)
	if letsOut(outward, func(rule networkingv1.NetworkPolicyEgressRule) bool { return reachesAddresses(rule.To) }) {
		return nil
	}
	return []finding{id.warn("no NetworkPolicy lets the injector reach the API server").causing("it never becomes ready, so Fission's pods cannot be created").
		curedBy("allow egress to the API server for pods labelled %s, as you do for Fission's", names.InjectorLabels())}
}
