package router

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

// appliedLabel on an Ingress has digests of the rule, the TLS entry and the annotations that its trigger last asked for.
// They tell a change of the trigger from an edit by hand. It is no annotation, because Fission 1.27 would keep removing that.
const appliedLabel = names.AnnotationPrefix + "applied"

// nextIngress returns what the Ingress should be, or nil if there should be none. It changes only the parts that the
// trigger has changed, so other hosts, TLS entries and annotations stay, and so does the class.
func nextIngress(current *networkingv1.Ingress, owner *fission.HTTPTrigger) *networkingv1.Ingress {
	if owner == nil {
		return nil
	}
	wanted := fission.IngressOf(owner)
	rule, tls, annotations := digest(wanted.Spec.Rules), digest(wanted.Spec.TLS), digest([]string{labels.Set(wanted.Annotations).String()})
	wanted.Labels[appliedLabel] = strings.Join([]string{rule, tls, annotations}, ".")
	if current == nil {
		return wanted
	}
	next := current.DeepCopy()
	if current.Labels[fission.TriggerNamespaceLabel] != owner.Namespace {
		next.Labels, next.Annotations, next.Spec.Rules, next.Spec.TLS = wanted.Labels, wanted.Annotations, wanted.Spec.Rules, wanted.Spec.TLS
		return next
	}
	next.Labels[appliedLabel] = wanted.Labels[appliedLabel] // Like Fission, leave the other labels as they were made.
	applied := strings.Split(current.Labels[appliedLabel], ".")
	if len(applied) != 3 {
		// Fission or an earlier release wrote it. Unless the trigger has been edited, all differences are edits by hand.
		if owner.Generation <= 1 {
			return next
		}
		applied = []string{unknownDigest, unknownDigest, unknownDigest}
	}
	if applied[0] != rule {
		next.Spec.Rules = replaceApplied(next.Spec.Rules, applied[0], wanted.Spec.Rules)
	}
	if applied[1] != tls {
		next.Spec.TLS = replaceApplied(next.Spec.TLS, applied[1], wanted.Spec.TLS)
	}
	// Like Fission, remove annotations only when the trigger no longer has any.
	if applied[2] != annotations && applied[2] != unknownDigest && len(wanted.Annotations) == 0 {
		next.Annotations = nil
	} else if applied[2] != annotations && len(wanted.Annotations) > 0 {
		next.Annotations = labels.Merge(next.Annotations, wanted.Annotations)
	}
	return next
}

const unknownDigest = "unknown"

// replaceApplied exchanges the item that the trigger asked for earlier for the wanted ones, of which there is at most one.
func replaceApplied[T networkingv1.IngressRule | networkingv1.IngressTLS](items []T, applied string, wanted []T) []T {
	find := func(digestOfItem string) int {
		return slices.IndexFunc(items, func(item T) bool { return digest([]T{item}) == digestOfItem })
	}
	old, isPresent := find(applied), len(wanted) == 0 || find(digest(wanted)) >= 0
	if old < 0 && !isPresent && applied != digest([]T{}) && len(items) > 0 {
		old = 0 // The trigger's item comes first, and someone has edited it.
	}
	if old >= 0 {
		items = slices.Delete(items, old, old+1)
	}
	if isPresent {
		return items
	}
	return slices.Concat(wanted, items)
}

func digest[T networkingv1.IngressRule | networkingv1.IngressTLS | string](items []T) string {
	encoded, _ := json.Marshal(append([]T{}, items...)) // These types always encode.
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:8])
}
