// Package lease picks the one sidecar of a component that does its work.
//
// client-go's leader election gives up when it cannot renew, which would end every shard in an API
// outage. Here a holder keeps the Lease until it sees another name on it, and so an exclusive
// Lease passes on only by release or once the holder's Pod is gone.
package lease

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"nswatcher/internal/heartbeat"
	"nswatcher/internal/names"
)

const (
	// A successor waits only while a Deployment rolls, and nothing is served meanwhile.
	successorPoll = 250 * time.Millisecond
	// Router replicas wait for good.
	standbyPoll    = time.Second
	requestTimeout = 3 * time.Second
)

// Options describes a Lease and this candidate for it.
type Options struct {
	Client    kubernetes.Interface
	Namespace string
	Name      string
	Pod       string
	// Exclusive is for work that must never be done twice. Without it a lapse also frees the Lease.
	Exclusive bool
	// Beat is what this sidecar says of itself at each renewal.
	Beat func() heartbeat.Beat
	// Changed is called when Held changes.
	Changed func()
}

// Lease is one candidate's view.
type Lease struct {
	options Options
	// seenVersion and seenAt time a lapse by our own clock, since nodes' clocks differ.
	seenVersion string
	seenAt      time.Time

	mu       sync.Mutex
	held     bool
	holderIP string
}

// New makes a candidate, which needs Run.
func New(options Options) *Lease { return &Lease{options: options, seenAt: time.Now()} }

// Held reports whether this sidecar is the holder.
func (l *Lease) Held() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.held
}

// HolderIP is the address of another pod that holds the Lease, or empty.
func (l *Lease) HolderIP() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.holderIP
}

// Run seeks and renews the Lease until ctx ends, and then releases it.
func (l *Lease) Run(ctx context.Context) {
	failing := false
	for ctx.Err() == nil {
		err := l.seek(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot take or renew the Lease, and will keep trying", "lease", l.options.Name, "error", err)
		}
		failing = err != nil

		pause := standbyPoll
		switch {
		case failing:
			l.seenAt = time.Now()
		case l.Held():
			pause = heartbeat.Interval
		case l.options.Exclusive:
			pause = successorPoll
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
	if err := l.release(context.WithoutCancel(ctx)); err != nil {
		slog.Warn("cannot release the Lease; it is free once this pod is gone", "lease", l.options.Name, "error", err)
	}
}

func (l *Lease) seek(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	leases := l.options.Client.CoordinationV1().Leases(l.options.Namespace)
	current, err := leases.Get(ctx, l.options.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if l.options.Exclusive && l.HolderIP() != "" && time.Since(l.seenAt) < heartbeat.Lapse {
			return nil // Someone deleted it. Its holder is still at work, and will write it again.
		}
		fresh := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.options.Name, Labels: map[string]string{names.ManagedByLabel: names.Product}}}
		_, err = leases.Create(ctx, l.signed(fresh), metav1.CreateOptions{})
	case err != nil:
	case l.isMine(current) || l.isFree(ctx, current):
		_, err = leases.Update(ctx, l.signed(current), metav1.UpdateOptions{})
	default:
		l.set(false, heartbeat.Read(current).PodIP)
		return nil
	}
	if err == nil {
		l.set(true, "")
	}
	return err
}

func (l *Lease) isMine(lease *coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") == l.options.Pod
}

func (l *Lease) isFree(ctx context.Context, lease *coordinationv1.Lease) bool {
	holder := ptr.Deref(lease.Spec.HolderIdentity, "")
	if holder == "" {
		return true
	}
	if lease.ResourceVersion != l.seenVersion {
		l.seenVersion, l.seenAt = lease.ResourceVersion, time.Now()
	}
	if !l.options.Exclusive && time.Since(l.seenAt) > heartbeat.Lapse {
		return true
	}
	pod, err := l.options.Client.CoreV1().Pods(l.options.Namespace).Get(ctx, holder, metav1.GetOptions{})
	if err != nil {
		return apierrors.IsNotFound(err)
	}
	return string(pod.UID) != heartbeat.Read(lease).PodUID || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

func (l *Lease) signed(lease *coordinationv1.Lease) *coordinationv1.Lease {
	now := metav1.NowMicro()
	if !l.isMine(lease) {
		lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &l.options.Pod, &now
	}
	lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &now, new(int32(heartbeat.Lapse.Seconds()))
	beat, _ := json.Marshal(l.options.Beat())
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, heartbeat.Annotation, string(beat))
	return lease
}

func (l *Lease) release(ctx context.Context) error {
	if !l.Held() {
		return nil
	}
	l.set(false, "")
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	leases := l.options.Client.CoordinationV1().Leases(l.options.Namespace)
	current, err := leases.Get(ctx, l.options.Name, metav1.GetOptions{})
	if err != nil || !l.isMine(current) {
		return err
	}
	current.Spec.HolderIdentity = nil
	_, err = leases.Update(ctx, current, metav1.UpdateOptions{})
	return err
}

func (l *Lease) set(held bool, holderIP string) {
	l.mu.Lock()
	changed := l.held != held
	l.held, l.holderIP = held, holderIP
	l.mu.Unlock()
	if changed {
		slog.Info("the Lease changed hands", "lease", l.options.Name, "held", held)
		l.options.Changed()
	}
}
