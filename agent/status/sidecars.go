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

	"nswatcher/agent/shard"
	"nswatcher/internal/fission"
	"nswatcher/internal/install"
	"nswatcher/internal/names"
	"nswatcher/internal/podhttp"
	"nswatcher/internal/usage"
)

// answer is what one sidecar says of itself.
type answer struct {
	pod       string
	component fission.Component
	shards    []shard.Info
	// usage is nil for a sidecar that is too old to report it.
	usage *usage.Report
}

func (c *cluster) askSidecars(ctx context.Context) ([]answer, error) {
	pods, err := c.client.CoreV1().Pods(c.fissionNamespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	running := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !runsShards(&pod) && !install.IsReadyShardPod(&pod) })
	answers := make([]answer, len(running))
	var asking errgroup.Group
	for i := range running {
		a := &answers[i]
		a.pod = running[i].Name
		if a.component, _ = fission.ComponentLabelled(running[i].Labels); names.IsShardPod(running[i].Labels) {
			a.component = fission.Executor
		}
		asking.Go(func() error { return ask(ctx, c, a.pod, names.ShardsPath, &a.shards) })
		asking.Go(func() error {
			if err := ask(ctx, c, a.pod, names.UsagePath, &a.usage); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
	if err := asking.Wait(); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(answers, func(a answer) bool { return a.usage == nil }) {
		c.notice("Some sidecars are too old to report calls and capacity. If no upgrade is under way, run: nswatcher check")
	}
	return answers, nil
}

// runsShards is false while a sidecar is down, since its shards die with it.
func runsShards(pod *corev1.Pod) bool {
	component, _ := fission.ComponentLabelled(pod.Labels)
	return component.Sharded && pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == names.Product && s.Started != nil && *s.Started
	})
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

func shardsOf(answers []answer) map[string][]shardRow {
	shards := map[string][]shardRow{}
	for _, a := range answers {
		for _, info := range a.shards {
			s := shardRow{Component: info.Component, Pod: a.pod, State: info.State}
			// A shard that waits has no process. It reports what it will need.
			if info.State != shard.Refused {
				s.MemoryBytes = info.MemoryBytes
			}
			shards[info.Namespace] = append(shards[info.Namespace], s)
		}
	}
	return shards
}

// callsOf sums over the routers. It is nil unless all of them have answered, since a part would pass for the whole.
func callsOf(answers []answer) map[string]usage.Calls {
	var calls map[string]usage.Calls
	for _, a := range answers {
		if a.component != fission.Router {
			continue
		}
		if a.usage == nil {
			return nil
		}
		if calls == nil {
			calls = map[string]usage.Calls{}
		}
		for namespace, counted := range a.usage.Calls {
			calls[namespace] = calls[namespace].Plus(counted)
		}
	}
	return calls
}
