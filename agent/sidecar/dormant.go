package sidecar

import (
	"context"
	"errors"
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/internal/condition"
)

const (
	scanPage  = 500
	scanRetry = 3 * time.Second
)

// StartDormant keeps the sidecar from watching namespaces, and so from reconciling, until Rouse.
// A component that nobody uses then costs the same among ten namespaces and ten thousand.
func (s *Sidecar) StartDormant() {
	s.roused, s.rouse = context.WithCancel(context.Background())
}

// Rouse ends the wait of StartDormant for good.
func (s *Sidecar) Rouse() { s.rouse() }

// Dormant reports whether the sidecar waits for Rouse. Once roused, it reconciles every namespace.
func (s *Sidecar) Dormant() bool { return s.roused != nil && s.roused.Err() == nil }

// awaitRousing returns false if ctx ends first.
func (s *Sidecar) awaitRousing(ctx context.Context) bool {
	if s.Dormant() {
		select {
		case <-s.roused.Done():
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// RouseForLeftovers rouses the sidecar if a namespace still has the condition of an earlier process's
// failing shard, which nothing else would take back.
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
