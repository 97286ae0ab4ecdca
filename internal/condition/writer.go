package condition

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
)

const maxMessageBytes = 1024

// Writer is one field manager of namespaces/status.
type Writer struct {
	Namespaces clientcorev1.NamespaceInterface
	Manager    string
	// Owns lists the types that Write removes when they are not wanted.
	Owns []corev1.NamespaceConditionType
	// Wrote, if set, is handed the result of each write, which is fresher than any cache.
	Wrote func(*corev1.Namespace)
}

// Write makes wanted this writer's whole set of conditions, and returns those that are news.
// It sends nothing if the namespace already has them. A condition keeps its time while its
// status and reason stay.
func (w Writer) Write(ctx context.Context, namespace *corev1.Namespace, wanted ...Condition) ([]Condition, error) {
	var news []Condition
	status := applycorev1.NamespaceStatus()
	for _, c := range wanted {
		c.Message = shorten(c.Message)
		current := Find(namespace, c.Type)
		c.LastTransitionTime = current.LastTransitionTime
		if current.Status != c.Status || current.Reason != c.Reason {
			c.LastTransitionTime = metav1.Now()
		}
		if c != current {
			news = append(news, c)
		}
		status.WithConditions(applycorev1.NamespaceCondition().WithType(c.Type).WithStatus(c.Status).
			WithReason(c.Reason).WithMessage(c.Message).WithLastTransitionTime(c.LastTransitionTime))
	}
	hasUnwanted := slices.ContainsFunc(w.Owns, func(kind corev1.NamespaceConditionType) bool {
		return Find(namespace, kind).Type != "" && find(wanted, kind).Type == ""
	})
	if len(news) == 0 && !hasUnwanted {
		return nil, nil
	}

	// The UID keeps news of a deleted namespace off its successor.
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
	return news, nil
}

func shorten(message string) string {
	text := WithoutTrace(message)
	if len(text) <= maxMessageBytes {
		return message
	}
	const ellipsis = "…"
	return strings.ToValidUTF8(text[:maxMessageBytes-len(ellipsis)], "") + ellipsis + message[len(text):]
}
