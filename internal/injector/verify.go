package injector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"

	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// hookTimeout is shorter than Helm's default timeout, so that the hook can log what it was waiting for.
const hookTimeout = 4 * time.Minute

func (i *injector) verify(ctx context.Context) error {
	err := retryUntilTimeout(ctx, func() error {
		workloads, err := listWorkloads(ctx, i.client, i.namespace)
		if err != nil {
			return err
		}
		return verifyWorkloads(i.config, i.namespace, workloads)
	})
	if err == nil {
		slog.Info("all of Fission's pods are ready, with the current sidecar")
	}
	return err
}

func verifyWorkloads(config injection.Config, namespace string, workloads []*workload) error {
	if len(workloads) == 0 {
		return fmt.Errorf("namespace %s holds no Fission: install Fission there, or nswatcher in Fission's namespace", namespace)
	}
	var errs []error
	for _, w := range workloads {
		if !slices.ContainsFunc(w.pods, fission.IsPodReady) {
			errs = append(errs, fmt.Errorf("%s has no ready pod: see kubectl -n %s events", w, namespace))
		}
		for _, pod := range w.pods {
			switch state := config.StateOf(pod); {
			case state == injection.OptedOut:
				errs = append(errs, fmt.Errorf("pod %s has opted out of injection: remove the label %s from the pod template of %s", pod.Name, injection.OptOutLabel, w))
			case state.Outdated() && fission.KeepsArchivesInPod(pod):
				return backoff.Permanent(fmt.Errorf("the sidecar of pod %s is %s, and replacing the pod would delete every archive: %s", pod.Name, state, fission.PersistenceFix))
			case state.Outdated():
				errs = append(errs, fmt.Errorf("the sidecar of pod %s is %s: if no rollout is under way, run nswatcher check, and then kubectl -n %s rollout restart %s", pod.Name, state, namespace, w))
			}
		}
	}
	return errors.Join(errs...)
}

// retryUntilTimeout retries attempt for up to hookTimeout. Waiting for a rollout is normal, so it logs only once a minute,
// and only the first cause. The last error has them all.
func retryUntilTimeout(ctx context.Context, attempt func() error) error {
	intervals := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(hookTimeout))
	logged := time.Now()
	return backoff.RetryNotify(attempt, backoff.WithContext(intervals, ctx), func(err error, _ time.Duration) {
		if time.Since(logged) >= time.Minute {
			logged = time.Now()
			first, _, _ := strings.Cut(err.Error(), "\n")
			slog.Info("still waiting", "because", first)
		}
	})
}
