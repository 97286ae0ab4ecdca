package placement

import (
	"context"
	"log/slog"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/heartbeat"
)

const (
	monitorInterval = 250 * time.Millisecond
	requestTimeout  = 10 * time.Second
)

// Run revokes the expired Leases of shard pods, and reports the namespaces of ended terms, until ctx ends.
// Every pod does this, so recovery from a lost node does not depend on anything that ran there.
func (r *Roster) Run(ctx context.Context) {
	for ticker := time.Tick(monitorInterval); ; {
		select {
		case <-ticker:
		case <-ctx.Done():
			return
		}
		expired, maybeEnded := r.findStaleTerms()
		for _, lease := range expired {
			r.revoke(ctx, lease)
		}
		for _, term := range maybeEnded {
			if r.hasEnded(ctx, term) {
				r.markEnded(term)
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

// findStaleTerms uses this pod's own clock, and does not count time when the API server may have been down.
func (r *Roster) findStaleTerms() (expired []*coordinationv1.Lease, maybeEnded []heartbeat.Term) {
	steadyFor := time.Since(r.options.SteadySince())
	r.mu.Lock()
	defer r.mu.Unlock()
	for term, held := range r.terms {
		switch pod := r.pods[term.Lease]; {
		case !held.endedAt.IsZero():
		case pod == nil || !isCurrent(pod.lease, term):
			maybeEnded = append(maybeEnded, term)
		case min(pod.Silence(), steadyFor) > heartbeat.Lapse:
			expired = append(expired, pod.lease)
		}
	}
	return expired, maybeEnded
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
	if _, err := r.options.Client.CoordinationV1().Leases(r.options.FissionNamespace).Update(ctx, lease, metav1.UpdateOptions{}); err == nil {
		slog.Warn("a shard pod has not renewed its Lease, so its namespaces go to other pods", "pod", lease.Name)
	} else {
		slog.Debug("cannot revoke a shard pod's Lease", "pod", lease.Name, "error", err)
	}
}

// hasEnded asks the API server, because the Lease cache may lag behind the Namespace cache.
func (r *Roster) hasEnded(ctx context.Context, term heartbeat.Term) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	lease, err := r.options.Client.CoordinationV1().Leases(r.options.FissionNamespace).Get(ctx, term.Lease, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		return err == nil && !isCurrent(lease, term)
	}
	// If a Lease is deleted, its pod keeps working until the next renewal.
	_, err = r.options.Client.CoreV1().Pods(r.options.FissionNamespace).Get(ctx, term.Lease, metav1.GetOptions{})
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

func (r *Roster) markEnded(term heartbeat.Term) {
	r.mu.Lock()
	if held := r.terms[term]; held != nil {
		held.endedAt = time.Now()
	}
	r.mu.Unlock()
	for _, namespace := range r.HeldBy(term) {
		r.options.Orphaned(namespace)
	}
}
