package injector

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"nswatcher/agent/inject"
	"nswatcher/internal/install"
)

// hookPatience ends before Helm's default timeout, so that the log names what was waited for.
const hookPatience = 4 * time.Minute

func (i *injector) verify(ctx context.Context) error {
	err := persist(ctx, func() error {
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

func verifyWorkloads(config inject.Config, namespace string, workloads []*workload) error {
	if len(workloads) == 0 {
		return fmt.Errorf("namespace %s holds no Fission: install Fission there, or nswatcher in Fission's namespace", namespace)
	}
	var faults []error
	for _, w := range workloads {
		if !slices.ContainsFunc(w.pods, install.IsReady) {
			faults = append(faults, fmt.Errorf("%s has no ready pod: see kubectl -n %s events", w, namespace))
		}
		for _, pod := range w.pods {
			switch state := config.StateOf(pod); {
			case state == inject.OptedOut:
				faults = append(faults, fmt.Errorf("pod %s has opted out: take the label %s off the template of %s", pod.Name, inject.OptOutLabel, w))
			case state.Outdated():
				faults = append(faults, fmt.Errorf("the sidecar of pod %s is %s: if no rollout is under way, run nswatcher check, and then kubectl -n %s rollout restart %s", pod.Name, state, namespace, w))
			}
		}
	}
	return errors.Join(faults...)
}

// persist tries until attempt succeeds or patience ends, and logs each new obstacle.
func persist(ctx context.Context, attempt func() error) error {
	pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(hookPatience))
	var last string
	return backoff.RetryNotify(attempt, backoff.WithContext(pace, ctx), func(err error, _ time.Duration) {
		if err.Error() != last {
			last = err.Error()
			slog.Info("waiting", "because", last)
		}
	})
}
