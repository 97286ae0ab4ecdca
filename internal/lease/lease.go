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
	// A new candidate for an exclusive Lease usually replaces its holder, and calls may be waiting for it.
	successorPoll, successorPeriod = 250 * time.Millisecond, time.Minute
	// Other candidates wait indefinitely, so they poll less often.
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
	updated        notify.Signal

	mu       sync.Mutex
	isLeader bool
	term     heartbeat.Term
}

// New creates a candidate. Call Run to take part in the election.
func New(options Options) *Lease {
	return &Lease{
		options: options, leases: options.Client.CoordinationV1().Leases(options.Namespace),
		observer: Observer{since: time.Now()},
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

// WhileLeader calls work for each period in which this sidecar is the holder, until ctx ends. work's context ends with the period.
func (l *Lease) WhileLeader(ctx context.Context, work func(context.Context)) {
	for ctx.Err() == nil && l.updated.Await(ctx, l.IsLeader) {
		term := l.Term()
		leading, end := context.WithCancel(ctx)
		var working sync.WaitGroup
		working.Go(func() { work(leading) })
		l.updated.Await(ctx, func() bool { return !l.IsLeader() || l.Term() != term })
		end()
		working.Wait()
	}
}

// Run acquires and renews the Lease until ctx ends, and then releases it.
func (l *Lease) Run(ctx context.Context) {
	failing, started := false, time.Now()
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
		case l.IsLeader():
			pause = heartbeat.Interval - time.Since(began)
		case l.options.Exclusive && time.Since(started) < successorPeriod:
			pause = successorPoll
		}
		select {
		case <-time.After(pause):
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
	}
	// An update creates a Lease that is missing. Unlike a plain create, RBAC can limit it to a name.
	current, err = l.leases.Update(ctx, l.withRenewal(current.DeepCopy()), metav1.UpdateOptions{})
	if err != nil {
		return err
	}
	l.written, l.hasOtherHolder = current, false
	l.fence.openUntil(sent.Add(heartbeat.FenceAfter))
	l.set(true)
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
		l.term = heartbeat.TermOf(l.written)
	}
	l.mu.Unlock()
	l.updated.Broadcast()
	if changed {
		slog.Info("the Lease holder changed", "lease", l.options.Name, "isLeader", isLeader)
		l.options.Changed()
	}
}
