package sidecar

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/condition"
)

const (
	scanPage  = 500
	scanRetry = 3 * time.Second
)

// StartDormant keeps the sidecar from watching and reconciling namespaces until Activate is called. The
// cost of an unused component then does not grow with the number of namespaces.
func (t *Tasks) StartDormant() { t.dormant.Store(true) }

// ActivateForLeftover calls Activate if a namespace has a condition that an earlier process wrote, and that nothing else would remove.
func (t *Tasks) ActivateForLeftover(client kubernetes.Interface, leftover corev1.NamespaceConditionType) {
	t.Go(func(ctx context.Context) error {
		_ = backoff.Retry(func() error { // It fails only when ctx ends.
			found, err := anyNamespaceHas(ctx, client, leftover)
			if found {
				t.Activate()
			}
			return err
		}, backoff.WithContext(backoff.NewConstantBackOff(scanRetry), ctx))
		return nil
	})
}

// Activate ends StartDormant for good. Every namespace is then reconciled.
func (t *Tasks) Activate() {
	t.dormant.Store(false)
	t.changed.Broadcast()
}

// Dormant reports whether the sidecar is waiting for Activate.
func (t *Tasks) Dormant() bool { return t.dormant.Load() }

func (t *Tasks) awaitActive(ctx context.Context) bool {
	return t.changed.Await(ctx, func() bool { return !t.Dormant() })
}

func anyNamespaceHas(ctx context.Context, client kubernetes.Interface, kind corev1.NamespaceConditionType) (bool, error) {
	for options := (metav1.ListOptions{Limit: scanPage}); ; {
		page, err := client.CoreV1().Namespaces().List(ctx, options)
		if err != nil {
			return false, err
		}
		for i := range page.Items {
			if condition.Find(&page.Items[i], kind).Type != "" {
				return true, nil
			}
		}
		if options.Continue = page.Continue; options.Continue == "" {
			return false, nil
		}
	}
}
