// Package lease is the leader election that packages sidecar and injector use to pick one active pod.
// client-go's version gives up when it cannot renew, which would stop every shard during an API outage. Here a
// holder keeps its shards until it sees another holder on the Lease. While it cannot renew, it is fenced: it
// stops writing, so another pod can safely take over an expired Lease.
package lease

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/notify"
)

const (
	// A candidate for an exclusive Lease waits only while a pod is replaced, and calls may be waiting for it.
	successorPoll = 250 * time.Millisecond
	// Standby router replicas wait indefinitely, so they poll less often.
	standbyPoll = time.Second
	// requestTimeout applies to each request alone, so that a slow API server still completes a takeover.
	requestTimeout = 10 * time.Second
)

// Options describes a Lease and this candidate for it.
type Options struct {
	Client    kubernetes.Interface
	Namespace string
	Name      string
	Pod       string
	// Exclusive is for work that two pods must never do at once. An expired Lease is then taken
	// over only if its holder fences itself.
	Exclusive bool
	// Beat returns the status that this sidecar publishes with each renewal.
	Beat func() heartbeat.Beat
	// Changed is called when IsLeader changes.
	Changed func()
	// Owner, if set, becomes the Lease's owner reference, so that the Lease is garbage-collected with it.
	Owner *metav1.OwnerReference
	// Ended, if set, is called when this pod stops being the holder. It does not take the Lease again until Ended returns.
	Ended func()
}

// Lease is one candidate's view of the Lease object.
type Lease struct {
	options Options
	leases  coordinationclient.LeaseInterface
	// written is the result of our last write, which lets a renewal be a single request.
	written  *coordinationv1.Lease
	observer Observer
	// hasOtherHolder is true if the Lease was another pod's when it was last read.
	hasOtherHolder bool
	fence          fence
	renewed        notify.Signal
	renewNow       chan struct{}

	mu       sync.Mutex
	isLeader bool
	term     heartbeat.Term
	lastBeat heartbeat.Beat
	failedAt time.Time
}

// New creates a candidate. Call Run to take part in the election.
func New(options Options) *Lease {
	return &Lease{
		options: options, leases: options.Client.CoordinationV1().Leases(options.Namespace),
		observer: Observer{since: time.Now()}, failedAt: time.Now(), renewNow: make(chan struct{}, 1),
	}
}

// IsLeader reports whether this sidecar is the holder, as far as it knows.
func (l *Lease) IsLeader() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.isLeader
}

// Term identifies this sidecar's latest period as the holder, which may have ended.
func (l *Lease) Term() heartbeat.Term {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.term
}

// LastBeat is what this sidecar has last published.
func (l *Lease) LastBeat() heartbeat.Beat {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lastBeat
}

// SteadySince is the time since which every request for the Lease has been answered.
func (l *Lease) SteadySince() time.Time {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failedAt
}

// RenewSoon publishes a new Beat without waiting for the next regular renewal.
func (l *Lease) RenewSoon() {
	select {
	case l.renewNow <- struct{}{}:
	default:
	}
}

// Run acquires and renews the Lease until ctx ends, and then releases it.
func (l *Lease) Run(ctx context.Context) {
	failing := false
	for ctx.Err() == nil {
		began := time.Now()
		err := l.acquireOrRenew(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			slog.Warn("cannot take or renew the Lease, and will keep trying", "lease", l.options.Name, "error", err)
		}
		failing = err != nil

		pause := standbyPoll
		switch {
		case failing:
			l.observer.Restart(time.Now())
			l.mu.Lock()
			l.failedAt = time.Now()
			l.mu.Unlock()
		case l.IsLeader():
			pause = heartbeat.Interval - time.Since(began)
		case l.options.Exclusive:
			pause = successorPoll
		}
		select {
		case <-time.After(pause):
		case <-l.renewNow:
		case <-ctx.Done():
		}
	}
	if err := l.release(context.WithoutCancel(ctx)); err != nil {
		slog.Warn("cannot release the Lease; another pod can take it when it expires", "lease", l.options.Name, "error", err)
	}
}

func (l *Lease) acquireOrRenew(ctx context.Context) error {
	if l.written != nil {
		if err := l.claim(ctx, l.written); !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
		l.written = nil
	}
	current, err := l.get(ctx)
	switch {
	case apierrors.IsNotFound(err):
		if l.options.Exclusive && l.hasOtherHolder && l.observer.Silence() < heartbeat.Lapse {
			return nil // Someone deleted it. Its holder is still running, and will recreate it.
		}
		if l.options.Ended != nil {
			l.set(false)
		}
		return l.claim(ctx, nil)
	case err != nil:
		return err
	case l.isMine(current):
		return l.claim(ctx, current)
	}
	l.hasOtherHolder = true
	l.set(false)
	if l.isFree(ctx, current) {
		return l.claim(ctx, current)
	}
	return nil
}

func (l *Lease) get(ctx context.Context) (*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return l.leases.Get(ctx, l.options.Name, metav1.GetOptions{})
}

// claim takes or renews the Lease, and creates it if current is nil.
func (l *Lease) claim(ctx context.Context, current *coordinationv1.Lease) (err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sent := time.Now()
	if current == nil {
		current = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.options.Name, Labels: map[string]string{names.ManagedByLabel: names.Product}}}
		if l.options.Owner != nil {
			current.OwnerReferences = []metav1.OwnerReference{*l.options.Owner}
		}
	}
	// An update creates a Lease that is missing. Unlike a plain create, RBAC can limit it to a name.
	current, err = l.leases.Update(ctx, l.withRenewal(current.DeepCopy()), metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	l.written, l.hasOtherHolder = current, false
	l.fence.openUntil(sent.Add(heartbeat.FenceAfter))
	l.set(true)
	l.renewed.Broadcast()
	return nil
}

func (l *Lease) isMine(lease *coordinationv1.Lease) bool {
	return ptr.Deref(lease.Spec.HolderIdentity, "") == l.options.Pod
}

func (l *Lease) withRenewal(lease *coordinationv1.Lease) *coordinationv1.Lease {
	now := metav1.NowMicro()
	if !l.isMine(lease) {
		lease.Spec.HolderIdentity, lease.Spec.AcquireTime = &l.options.Pod, &now
		lease.Spec.LeaseTransitions = new(ptr.Deref(lease.Spec.LeaseTransitions, 0) + 1)
	}
	lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = &now, new(int32(heartbeat.Lapse.Seconds()))
	beat, _ := json.Marshal(l.options.Beat())
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, heartbeat.Annotation, string(beat))
	return lease
}

func (l *Lease) release(ctx context.Context) error {
	if !l.IsLeader() {
		return nil
	}
	l.set(false)
	current, err := l.get(ctx)
	if err != nil || !l.isMine(current) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	current.Spec.HolderIdentity = nil
	_, err = l.leases.Update(ctx, current, metav1.UpdateOptions{})
	return err
}

func (l *Lease) set(isLeader bool) {
	if !isLeader {
		l.fence.openUntil(time.Time{})
	}
	l.mu.Lock()
	changed := l.isLeader != isLeader
	l.isLeader = isLeader
	if isLeader {
		l.term, l.lastBeat = heartbeat.TermOf(l.written), heartbeat.Read(l.written)
	}
	l.mu.Unlock()
	if changed && !isLeader && l.options.Ended != nil {
		l.options.Ended()
	}
	if changed {
		slog.Info("the Lease holder changed", "lease", l.options.Name, "isLeader", isLeader)
		l.options.Changed()
	}
}
