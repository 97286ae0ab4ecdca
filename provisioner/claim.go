package provisioner

import (
	"context"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

// maxClaims limits how many times one object is annotated with its namespace's UID. If it is still a copy after that,
// a controller keeps overwriting it, and each further write would only trigger another copy.
const maxClaims = 3

// NeedsClaim reports, from the caches, whether Claim would write anything.
func (p *Provisioner) NeedsClaim(ns *corev1.Namespace) bool { return len(p.unclaimed(ns)) > 0 }

// Claim annotates Sound objects with the UID of their labelled namespace. Objects lack that UID if an earlier version
// created them, or if they were copied or restored from a backup. They already work, so nothing has to wait for Claim,
// and it may run concurrently with the other methods.
func (p *Provisioner) Claim(ctx context.Context, ns *corev1.Namespace) error {
	return inParallel(p.unclaimed(ns), func(_ int, m managedObject) error {
		err := retry(ctx, func(ctx context.Context) error { return m.claim(ctx, ns) })
		if isNamespaceDeleted(err) {
			return nil
		}
		err = Explain("annotate "+m.String(), err)
		// A denial counts too: some controllers protect their copies with a webhook, which would deny every retry.
		if err == nil || report.ReasonOf(err, "") == reasons.AdmissionDenied {
			p.claims.count(ns, m)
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

func (p *Provisioner) unclaimed(ns *corev1.Namespace) []managedObject {
	var objects []managedObject
	for _, m := range p.all {
		if e := m.get(ns.Name); e.state == Sound && !e.isMadeFor(ns.UID) && !p.claims.exhausted(ns, m) {
			objects = append(objects, m)
		}
	}
	return objects
}

// claims counts how many times this process has claimed each object.
type claims struct {
	mu          sync.Mutex
	byNamespace map[string]claimed
}

type claimed struct {
	uid types.UID
	// objects has one element for each claim, so an object may appear several times.
	objects []managedObject
}

func (c *claims) count(ns *corev1.Namespace, m managedObject) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byNamespace == nil {
		c.byNamespace = map[string]claimed{}
	}
	c.byNamespace[ns.Name] = claimed{uid: ns.UID, objects: append(c.in(ns), m)}
}

func (c *claims) exhausted(ns *corev1.Namespace, m managedObject) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(c.in(ns)), func(other managedObject) bool { return other != m })) >= maxClaims
}

func (c *claims) in(ns *corev1.Namespace) []managedObject {
	if known := c.byNamespace[ns.Name]; known.uid == ns.UID {
		return known.objects
	}
	return nil
}
