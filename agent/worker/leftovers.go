package worker

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/condition"
)

const (
	scanPage  = 500
	scanRetry = 3 * time.Second
)

// activateForLeftovers wakes a dormant sidecar if a namespace still has a shard failure condition that
// an earlier process wrote. Nothing else would remove that condition.
func (r *role) activateForLeftovers(ctx context.Context) error {
	_ = backoff.Retry(func() error { // It fails only when ctx ends.
		found, err := r.anyNamespaceHas(ctx, condition.Shard(r.Component))
		if found {
			r.Tasks.Activate()
		}
		return err
	}, backoff.WithContext(backoff.NewConstantBackOff(scanRetry), ctx))
	return nil
}

func (r *role) anyNamespaceHas(ctx context.Context, kind corev1.NamespaceConditionType) (bool, error) {
	for options := (metav1.ListOptions{Limit: scanPage}); ; {
		page, err := r.Client.CoreV1().Namespaces().List(ctx, options)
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
