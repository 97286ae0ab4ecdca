package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/internal/api/condition"
)

const (
	scanPage  = 500
	scanRetry = 3 * time.Second
)

// StartDormant keeps the sidecar from watching and reconciling namespaces until Rouse is called. The
// cost of an unused component then does not grow with the number of namespaces.
func (s *Sidecar) StartDormant() {
	s.woken, s.wake = context.WithCancel(context.Background())
}

// Rouse wakes a dormant sidecar. It never becomes dormant again.
func (s *Sidecar) Rouse() { s.wake() }

// Dormant reports whether the sidecar is waiting for Rouse. When it wakes, it reconciles every namespace.
func (s *Sidecar) Dormant() bool { return s.woken != nil && s.woken.Err() == nil }

// awaitWake returns false if ctx ends first.
func (s *Sidecar) awaitWake(ctx context.Context) bool {
	if s.Dormant() {
		select {
		case <-s.woken.Done():
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// RouseForLeftovers wakes the sidecar if a namespace still has a shard failure condition that
// an earlier process wrote. Nothing else would remove that condition.
func (s *Sidecar) RouseForLeftovers() {
	s.Go(func(ctx context.Context) error {
		_ = wait.PollUntilContextCancel(ctx, scanRetry, true, func(ctx context.Context) (bool, error) {
			found, err := s.anyNamespaceHas(ctx, condition.Shard(s.Component))
			if err != nil && !errors.Is(err, context.Canceled) {
				slog.Debug("cannot look for leftover conditions", "error", err)
			}
			if found {
				s.Rouse()
			}
			return err == nil, nil
		})
		return nil
	})
}

func (s *Sidecar) anyNamespaceHas(ctx context.Context, kind corev1.NamespaceConditionType) (bool, error) {
	for options := (metav1.ListOptions{Limit: scanPage}); ; {
		page, err := s.Client.CoreV1().Namespaces().List(ctx, options)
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
