package lease

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
)

// serverClockSkew allows for API servers whose clocks differ, and for times that are stored to the second.
const serverClockSkew = 5 * time.Second

// isFree reports whether a Lease that is not ours may be taken.
func (l *Lease) isFree(ctx context.Context, lease *coordinationv1.Lease) bool {
	holder, beat := ptr.Deref(lease.Spec.HolderIdentity, ""), heartbeat.Read(lease)
	if holder == "" {
		return true
	}
	l.observer.Observe(lease)
	canExpire := beat.Fenced || !l.options.Exclusive
	if canExpire && l.observer.Silence() > heartbeat.Lapse {
		return true
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	pod, err := l.options.Client.CoreV1().Pods(l.options.Namespace).Get(ctx, holder, metav1.GetOptions{})
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	ended := string(pod.UID) != beat.PodUID || fission.HasEnded(pod)
	return ended || (canExpire && expiredBeforeEviction(lease, pod))
}

// expiredBeforeEviction lets the replacement of a pod on a lost node take over without first watching the
// Lease for heartbeat.Lapse. It compares only timestamps that the API server wrote.
func expiredBeforeEviction(lease *coordinationv1.Lease, holder *corev1.Pod) bool {
	var renewed time.Time
	for _, write := range lease.ManagedFields {
		if write.Time != nil && write.Time.After(renewed) {
			renewed = write.Time.Time
		}
	}
	if holder.DeletionTimestamp == nil || renewed.IsZero() {
		return false
	}
	evicted := holder.DeletionTimestamp.Add(-time.Duration(ptr.Deref(holder.DeletionGracePeriodSeconds, 0)) * time.Second)
	return evicted.Sub(renewed) > heartbeat.Lapse+serverClockSkew
}
