package provisioner

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/report"
)

// maxClaims is how often one object is tied to its namespace. If it is still a copy after that,
// a controller keeps copying it, and each further write would only cause another.
const maxClaims = 3

// NeedsClaim reports, from the caches, whether Claim would write anything.
func (p *Provisioner) NeedsClaim(ns *corev1.Namespace) bool { return len(p.unclaimed(ns)) > 0 }

// Claim ties to a labelled namespace the sound objects that an earlier version made, or that were copied or restored
// into it. They work as they are, so nothing has to wait for Claim, and it may run beside the other methods.
func (p *Provisioner) Claim(ctx context.Context, ns *corev1.Namespace) error {
	return together(p.unclaimed(ns), func(_ int, s slot) error {
		err := persist(ctx, func(ctx context.Context) error { return s.claim(ctx, ns) })
		if namespaceIsGoing(err) {
			return nil
		}
		err = explain("annotate "+s.String(), err)
		// Some controllers guard their copies with a webhook, which will not change its answer.
		if err == nil || report.ReasonOf(err, "") == ReasonAdmissionDenied {
			p.claims.count(ns, s)
		}
		return err
	})
}

// Forget drops the count of claims in a namespace that is gone or no longer managed.
func (p *Provisioner) Forget(namespace string) {
	p.claims.mu.Lock()
	defer p.claims.mu.Unlock()
	delete(p.claims.byNamespace, namespace)
}

func (p *Provisioner) unclaimed(ns *corev1.Namespace) []slot {
	var slots []slot
	for _, s := range p.all {
		if e := s.get(ns.Name); e.standing == Sound && !e.isMadeFor(ns.UID) && !p.claims.exhausted(ns, s) {
			slots = append(slots, s)
		}
	}
	return slots
}

// claims remembers which objects this process has tied to their namespace, and how often.
type claims struct {
	mu          sync.Mutex
	byNamespace map[string]claimed
}

type claimed struct {
	uid types.UID
	// slots has a slot once for each time that it was claimed.
	slots []slot
}

func (c *claims) count(ns *corev1.Namespace, s slot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byNamespace == nil {
		c.byNamespace = map[string]claimed{}
	}
	c.byNamespace[ns.Name] = claimed{uid: ns.UID, slots: append(c.in(ns), s)}
}

func (c *claims) exhausted(ns *corev1.Namespace, s slot) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(c.in(ns)), func(other slot) bool { return other != s })) >= maxClaims
}

func (c *claims) in(ns *corev1.Namespace) []slot {
	if known := c.byNamespace[ns.Name]; known.uid == ns.UID {
		return known.slots
	}
	return nil
}
