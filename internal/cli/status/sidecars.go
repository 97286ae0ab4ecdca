package status

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/usage"
	"nswatcher/internal/cli/podhttp"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// sidecarReport is what one sidecar returns from its admin port.
type sidecarReport struct {
	pod       string
	component fission.Component
	started   metav1.Time
	shards    []usage.Shard
	// usage is nil for a sidecar that is too old to report it.
	usage *usage.Report
}

func (c *cluster) askSidecars(ctx context.Context) ([]sidecarReport, error) {
	pods, err := c.client.CoreV1().Pods(c.fissionNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !runsShards(&pod) })
	reports := make([]sidecarReport, len(running))
	var asking errgroup.Group
	for i := range running {
		r := &reports[i]
		r.pod, r.started = running[i].Name, sidecarStart(&running[i])
		r.component, _ = fission.ComponentLabelled(running[i].Labels)
		asking.Go(func() error { return ask(ctx, c, r.pod, names.ShardsPath, &r.shards) })
		asking.Go(func() error {
			if err := ask(ctx, c, r.pod, names.UsagePath, &r.usage); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(reports, func(r sidecarReport) bool { return r.usage == nil }) {
		c.notice("Some sidecars are too old to report calls and capacity. If no upgrade is under way, run: nswatcher check")
	}
	return reports, nil
}

// runsShards reports whether the pod has a running sidecar that can have shards. Shards exit together with their sidecar.
func runsShards(pod *corev1.Pod) bool {
	component, _ := fission.ComponentLabelled(pod.Labels)
	return component.ServesNamespaces && pod.DeletionTimestamp == nil && ptr.Deref(injection.SidecarStatusOf(pod).Started, false)
}

func ask[T any](ctx context.Context, c *cluster, pod, path string, into *T) error {
	body, err := podhttp.Get(ctx, c.config, c.fissionNamespace, pod, names.AdminPort, path)
	if err == nil {
		err = json.Unmarshal(body, into)
	}
	if err != nil {
		return fmt.Errorf("asking pod %s: %w", pod, err)
	}
	return nil
}

func shardsOf(reports []sidecarReport) map[string][]shardRow {
	shards := map[string][]shardRow{}
	for _, r := range reports {
		for _, info := range r.shards {
			s := shardRow{Component: info.Component, Pod: r.pod, State: info.State}
			// A refused shard has no process. Its MemoryBytes is what it would need, so it is not counted.
			if info.State != usage.Refused {
				s.MemoryBytes = info.MemoryBytes
			}
			shards[info.Namespace] = append(shards[info.Namespace], s)
		}
	}
	return shards
}

// callsOf adds up the calls of all routers. It returns nil unless all of them reported, because a partial sum would look like the total.
func callsOf(reports []sidecarReport) map[string]usage.Calls {
	var calls map[string]usage.Calls
	for _, r := range reports {
		if r.component != fission.Router {
			continue
		}
		if r.usage == nil {
			return nil
		}
		if calls == nil {
			calls = map[string]usage.Calls{}
		}
		for namespace, counted := range r.usage.Calls {
			calls[namespace] = calls[namespace].Plus(counted)
		}
	}
	return calls
}

func sidecarStart(pod *corev1.Pod) metav1.Time {
	if running := injection.SidecarStatusOf(pod).State.Running; running != nil {
		return running.StartedAt
	}
	return metav1.Time{}
}

// lastRouterStart is the time from which the calls are counted.
func lastRouterStart(reports []sidecarReport) (last metav1.Time) {
	for _, r := range reports {
		if r.component == fission.Router && last.Before(&r.started) {
			last = r.started
		}
	}
	return last
}
