package router

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/agent/router/feed"
	"nswatcher/agent/shard"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/executorclient"
)

// shards is the engine for routes.engine: stock. It runs a feed for each router shard process, and finds shards for the bridge.
type shards struct {
	*routes
	functions func(namespace string) []*feed.Function
	// executorURL is where the executor client listens for the shards.
	executorURL string

	mu    sync.Mutex
	feeds map[string]*feed.Feed
}

func newShards(r *routes, executor *executorclient.Client, functions func(string) []*feed.Function) (*shards, error) {
	executorURL, err := r.ServeShards(executor.Handler())
	if err != nil {
		return nil, err
	}
	s := &shards{routes: r, functions: functions, executorURL: executorURL}
	return s, r.NewShards(shard.Options{PortFlag: "--routerPort", HealthPath: routerbridge.HealthPath, Prepare: s.prepare, Mute: s.isPerCallLog})
}

func (s *shards) bridge(containerAddress string) *routerbridge.Bridge {
	return routerbridge.New(s.table, s, containerAddress)
}

func (s *shards) triggerChanged(before, after *fission.HTTPTrigger) {
	if after != nil && s.loading.isDone() && (before == nil || before.Generation != after.Generation) {
		s.Shards.Wake(after.Namespace) // A changed trigger is likely to be called soon.
	}
}

func (*shards) functionChanged(_, _ *fission.WholeFunction) {}

// serve keeps the shard of a namespace with an Ingress awake, because the shard maintains it.
func (s *shards) serve(_ context.Context, namespace *corev1.Namespace, triggers []*fission.HTTPTrigger) error {
	s.Shards.Allow(namespace, shard.Demand(slices.ContainsFunc(triggers, func(t *fission.HTTPTrigger) bool { return t.Spec.CreateIngress })))
	return nil
}

func (s *shards) stop(namespace string) { s.Shards.Stop(namespace) }

func (*shards) drained(context.Context) {}

func (s *shards) prepare(ctx context.Context, instance *shard.Instance) error {
	namespace := instance.Namespace
	f := feed.New(feed.Options{Namespace: namespace, Address: instance.Addr, Table: s.table, Functions: s.functions})
	session, err := s.Filter.Open(ctx, nil, f.Rule)
	if err != nil {
		return err
	}
	instance.Session = f
	instance.Env = append(instance.Env, session.Env())
	instance.Args = fission.WithFlag(instance.Args, "--executorUrl", s.executorURL+"/ns/"+namespace)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.feeds == nil {
		s.feeds = map[string]*feed.Feed{}
	}
	s.feeds[namespace] = f
	go func() {
		f.Run(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.feeds[namespace] == f {
			delete(s.feeds, namespace)
		}
	}()
	return nil
}

// isPerCallLog matches the two lines that Fission logs for each call of a pooled function, whatever its own log level.
func (s *shards) isPerCallLog(line []byte) bool {
	return s.Live.Get().LogLevel > slog.LevelDebug && !bytes.HasPrefix(line, []byte("{")) && bytes.Contains(line, []byte(" [DEBUG] POST "))
}

func (s *shards) snapshotChanged(namespace string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.feeds[namespace]; f != nil {
		f.Notify()
	}
}

func feedOf(instance *shard.Instance) *feed.Feed {
	f, _ := instance.Session.(*feed.Feed)
	return f
}

// Serving implements routerbridge.Shards.
func (s *shards) Serving(namespace string, revision routerbridge.Revision) (routerbridge.Shard, bool) {
	instance, ok := s.Shards.TryAcquire(namespace)
	if !ok {
		return routerbridge.Shard{}, false
	}
	if !feedOf(instance).HasLoaded(revision) {
		instance.Release()
		return routerbridge.Shard{}, false
	}
	return routerbridge.Shard{Address: instance.Addr, Release: instance.Release}, true
}

// Await implements routerbridge.Shards.
func (s *shards) Await(ctx context.Context, namespace string, revision routerbridge.Revision) (routerbridge.Shard, error) {
	for {
		instance, err := s.Shards.Acquire(ctx, namespace)
		if err != nil {
			return routerbridge.Shard{}, forCallers(err)
		}
		if err = feedOf(instance).Await(ctx, revision); err == nil {
			return routerbridge.Shard{Address: instance.Addr, Release: instance.Release}, nil
		}
		instance.Release()
		if !errors.Is(err, feed.ErrEnded) || ctx.Err() != nil {
			return routerbridge.Shard{}, errors.New("it has not loaded the latest triggers in time")
		}
	}
}

// forCallers shortens an error for anonymous HTTP clients, because a shard's failure quotes its log.
func forCallers(err error) error {
	if reason := report.ReasonOf(err, ""); reason != "" {
		return fmt.Errorf("%s, as the namespace's conditions explain", reason)
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	return errors.New(cause)
}
