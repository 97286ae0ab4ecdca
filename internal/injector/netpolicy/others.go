package netpolicy

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/networkpolicy"
)

// Labels that Fission puts on every function pod, and on every builder pod.
const (
	functionLabel = "executorType"
	builderLabel  = "owner"
)

// overridesOurs reports whether a policy is used instead of ours for the pods that it selects.
func overridesOurs(policy *networkingv1.NetworkPolicy) bool {
	return !networkpolicy.IsOurs(policy) && policy.Labels[networkpolicy.AdditiveLabel] != "true" && slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
}

// labelsOf returns the labels of each of the component's pods. With no pods, it returns the label that all will have.
func labelsOf(component fission.Component, pods []*corev1.Pod) []labels.Set {
	var sets []labels.Set
	for _, pod := range pods {
		if pod.Labels[fission.SvcLabel] == component.Svc {
			sets = append(sets, pod.Labels)
		}
	}
	if len(sets) == 0 {
		sets = []labels.Set{{fission.SvcLabel: component.Svc}}
	}
	return sets
}

// labelsOfStandbys derives the standbys' labels from the executor's, as injection does.
func labelsOfStandbys(pods []*corev1.Pod) []labels.Set {
	sets := labelsOf(fission.Executor, pods)
	for i := range sets {
		sets[i] = labels.Merge(sets[i], names.StandbyLabels())
		delete(sets[i], fission.SvcLabel)
	}
	return sets
}

// isIsolated reports whether another policy selects one of the pods.
func isIsolated(sets []labels.Set, others []*networkingv1.NetworkPolicy) bool {
	return slices.ContainsFunc(others, func(policy *networkingv1.NetworkPolicy) bool {
		selector, err := metav1.LabelSelectorAsSelector(&policy.Spec.PodSelector)
		return err == nil && slices.ContainsFunc(sets, func(set labels.Set) bool { return selector.Matches(set) })
	})
}

// exclusionsFor returns selector requirements that exclude the other policies' pods. That is impossible if one selects every pod.
func exclusionsFor(others []*networkingv1.NetworkPolicy) (exclusions []metav1.LabelSelectorRequirement, possible bool) {
	opposite := map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
		metav1.LabelSelectorOpIn: metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpNotIn: metav1.LabelSelectorOpIn,
		metav1.LabelSelectorOpExists: metav1.LabelSelectorOpDoesNotExist, metav1.LabelSelectorOpDoesNotExist: metav1.LabelSelectorOpExists,
	}
	byName := func(a, b *networkingv1.NetworkPolicy) int { return cmp.Compare(a.Name, b.Name) }
	for _, policy := range slices.SortedFunc(slices.Values(others), byName) {
		required := requirementsOf(policy.Spec.PodSelector)
		if len(required) == 0 {
			return nil, false
		}
		// A selector cannot say "not all of these", so we negate the one that fewest function pods meet.
		narrowest := slices.MinFunc(required, func(a, b metav1.LabelSelectorRequirement) int { return cmp.Compare(breadth(a), breadth(b)) })
		narrowest.Operator = opposite[narrowest.Operator]
		exclusions = append(exclusions, narrowest)
	}
	return exclusions, true
}

func requirementsOf(selector metav1.LabelSelector) []metav1.LabelSelectorRequirement {
	var required []metav1.LabelSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		required = append(required, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	return append(required, selector.MatchExpressions...)
}

func breadth(r metav1.LabelSelectorRequirement) int {
	switch {
	case r.Operator == metav1.LabelSelectorOpNotIn || r.Operator == metav1.LabelSelectorOpDoesNotExist:
		return 2
	case r.Key == functionLabel || r.Key == builderLabel || r.Key == "managed":
		return 1
	default:
		return 0
	}
}
