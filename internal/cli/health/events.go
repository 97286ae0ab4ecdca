package health

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// Events holds the Events of each of Fission's objects, newest first.
type Events map[owner][]corev1.Event

// ReadEvents reads the Events of one namespace, or of all.
func ReadEvents(ctx context.Context, client kubernetes.Interface, namespace string) (Events, error) {
	list, err := client.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.apiVersion=" + fission.GroupVersion.String()})
	if err != nil {
		return nil, err
	}
	// Times are stored in whole seconds, so the order of the writes breaks a tie.
	slices.SortFunc(list.Items, func(a, b corev1.Event) int {
		return cmp.Or(b.LastTimestamp.Compare(a.LastTimestamp.Time), cmp.Compare(mirror.VersionOf(b.ResourceVersion), mirror.VersionOf(a.ResourceVersion)))
	})
	events := Events{}
	for _, event := range list.Items {
		key := owner{event.Namespace, event.InvolvedObject.UID}
		events[key] = append(events[key], event)
	}
	return events, nil
}

// LastWarning returns the object's newest Warning, or nil. isCleared is true if the executor has since withdrawn it.
func (e Events) LastWarning(object metav1.Object) (_ *Failure, isCleared bool) {
	for _, event := range e[ownerOf(object)] {
		if event.Type == corev1.EventTypeWarning {
			return &Failure{Reason: event.Reason, Message: condition.WithoutTrace(event.Message), Time: event.LastTimestamp}, isCleared
		}
		isCleared = isCleared || event.Reason == reasons.FailureCleared
	}
	return nil, false
}
