package logs

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/fission"
)

// eventsID stands for the Events among the pods' UIDs.
const eventsID types.UID = "events"

// tenantsContainer picks the container of a function or a builder. The fetcher's errors are in the Events.
func tenantsContainer(pod *corev1.Pod) (string, bool) {
	wanted := pod.Annotations["kubectl.kubernetes.io/default-container"]
	if pod.Labels["owner"] == "buildermgr" {
		wanted = "builder"
	} else if pod.Labels[fission.ExecutorTypeLabel] == "" {
		return "", false
	}
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == wanted || (wanted == "" && c.Name != "fetcher") {
			return c.Name, hasLog(c)
		}
	}
	return "", false
}

// readEvents delivers the Events of the namespace and of its Fission objects. One that has recurred is delivered again.
func (r *reader) readEvents(ctx context.Context, s *source, found func(line)) error {
	events, err := r.client.CoreV1().Events(s.namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing the Events in %s: %w", s.namespace, err)
	}
	current := map[line]struct{}{}
	for _, event := range events.Items {
		about := event.InvolvedObject
		if (about.APIVersion != fission.GroupVersion.String() && about.Kind != "Namespace") || event.LastTimestamp.Time.Before(s.since) {
			continue
		}
		l := line{time: event.LastTimestamp.UTC(), origin: about.Kind + "/" + about.Name, text: event.Type + " " + event.Reason + ": " + event.Message}
		if _, isRepeat := s.seen[l]; !isRepeat {
			found(l)
		}
		current[l] = struct{}{}
	}
	s.seen = current
	return nil
}
