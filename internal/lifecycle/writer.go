package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"nswatcher/internal/api/condition"
)

const maxMessageBytes = 1024

// Writer writes conditions to namespaces/status as one field manager.
type Writer struct {
	Namespaces clientcorev1.NamespaceInterface
	Manager    string
	// Owns lists the types that Write removes when they are not wanted.
	Owns []corev1.NamespaceConditionType
	// Wrote, if set, is called with the response to each write, which is newer than any cached copy.
	Wrote func(*corev1.Namespace)
}

// Write sets this writer's conditions to exactly wanted, and returns those that changed.
// It sends no request if the namespace already has them. LastTransitionTime changes only
// when the status or the reason does.
func (w Writer) Write(ctx context.Context, namespace *corev1.Namespace, wanted ...condition.Condition) ([]condition.Condition, error) {
	var changed []condition.Condition
	status := applycorev1.NamespaceStatus()
	for _, c := range wanted {
		c.Message = shorten(c.Message)
		current := condition.Find(namespace, c.Type)
		c.LastTransitionTime = current.LastTransitionTime
		if current.Status != c.Status || current.Reason != c.Reason {
			c.LastTransitionTime = metav1.Now()
		}
		if c != current {
			changed = append(changed, c)
		}
		status.WithConditions(applycorev1.NamespaceCondition().WithType(c.Type).WithStatus(c.Status).
			WithReason(c.Reason).WithMessage(c.Message).WithLastTransitionTime(c.LastTransitionTime))
	}
	hasUnwanted := slices.ContainsFunc(w.Owns, func(kind corev1.NamespaceConditionType) bool {
		return condition.Find(namespace, kind).Type != "" && !slices.ContainsFunc(wanted, func(c condition.Condition) bool { return c.Type == kind })
	})
	if len(changed) == 0 && !hasUnwanted {
		return nil, nil
	}

	// The UID prevents a write meant for a deleted namespace from reaching a new one of the same name.
	patch := applycorev1.Namespace(namespace.Name).WithUID(namespace.UID).WithStatus(status)
	written, err := w.Namespaces.ApplyStatus(ctx, patch, metav1.ApplyOptions{FieldManager: w.Manager, Force: true})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("writing the conditions of namespace %s: %w", namespace.Name, err)
	}
	if w.Wrote != nil {
		w.Wrote(written)
	}
	return changed, nil
}

func shorten(message string) string {
	text := condition.WithoutTrace(message)
	if len(text) <= maxMessageBytes {
		return message
	}
	const ellipsis = "…"
	return strings.ToValidUTF8(text[:maxMessageBytes-len(ellipsis)], "") + ellipsis + message[len(text):]
}
