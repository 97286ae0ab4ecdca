package placement

import (
	"context"
	"log/slog"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/heartbeat"
)

const (
	patrolInterval = 250 * time.Millisecond
	requestTimeout = 10 * time.Second
)

// Run ends the terms of shard pods that have gone silent, and finds the terms that have ended, until ctx ends.
// Every pod does this, so the loss of a node needs nothing that ran on it.
func (r *Roster) Run(ctx context.Context) {
	for ticker := time.Tick(patrolInterval); ; {
		select {
		case <-ticker:
		case <-ctx.Done():
			return
		}
		lapsed, doubtful := r.review()
		for _, lease := range lapsed {
			r.revoke(ctx, lease)
		}
		for _, term := range doubtful {
			if r.hasEnded(ctx, term) {
				r.orphan(term)
			}
		}
	}
}

// EndedAt is when the term was found to be over, or zero.
func (r *Roster) EndedAt(term heartbeat.Term) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if held := r.terms[term]; held != nil {
		return held.endedAt
	}
	return time.Time{}
}

// review goes by this pod's own clock, and leaves out the time in which the API server may have been away for everyone.
func (r *Roster) review() (lapsed []*coordinationv1.Lease, doubtful []heartbeat.Term) {
	steadyFor := time.Since(r.options.SteadySince())
	r.mu.Lock()
	defer r.mu.Unlock()
	for term, held := range r.terms {
		switch pod := r.pods[term.Lease]; {
		case !held.endedAt.IsZero():
		case pod == nil || !isCurrent(pod.lease, term):
			doubtful = append(doubtful, term)
		case min(time.Since(pod.seenAt), steadyFor) > heartbeat.Lapse:
			lapsed = append(lapsed, pod.lease)
		}
	}
	return lapsed, doubtful
}

func isCurrent(lease *coordinationv1.Lease, term heartbeat.Term) bool {
	return isHeld(lease) && heartbeat.TermOf(lease) == term
}

// revoke fails with a conflict if the holder has renewed the Lease after all.
func (r *Roster) revoke(ctx context.Context, lease *coordinationv1.Lease) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease = lease.DeepCopy()
	lease.Spec.HolderIdentity = nil
	if _, err := r.options.Client.CoordinationV1().Leases(r.options.Home).Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
		slog.Warn("a shard pod has not renewed its Lease, so its namespaces go to other pods", "pod", lease.Name)
	} else {
		slog.Debug("cannot revoke a shard pod's Lease", "pod", lease.Name, "error", err)
	}
}

// hasEnded asks the API server, because the watch of Leases may trail that of namespaces.
func (r *Roster) hasEnded(ctx context.Context, term heartbeat.Term) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease, err := r.options.Client.CoordinationV1().Leases(r.options.Home).Get(ctx, term.Lease, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return err == nil && !isCurrent(lease, term)
	}
	// A pod whose Lease somebody has deleted works on until it tries to renew it.
	_, err = r.options.Client.CoreV1().Pods(r.options.Home).Get(ctx, term.Lease, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || r.missingFor(term) > heartbeat.Lapse
}

func (r *Roster) missingFor(term heartbeat.Term) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	held := r.terms[term]
	if held == nil {
		return 0
	}
	if held.missingSince.IsZero() {
		held.missingSince = time.Now()
	}
	return time.Since(held.missingSince)
}

func (r *Roster) orphan(term heartbeat.Term) {
	r.mu.Lock()
	if held := r.terms[term]; held != nil {
		held.endedAt = time.Now()
	}
	r.mu.Unlock()
	for _, namespace := range r.HeldBy(term) {
		r.options.Orphaned(namespace)
	}
}
