package shard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/report"
)

const (
	// startTimeout is longer than the 30 s after which Fission gives up a start without exiting.
	startTimeout = 40 * time.Second
	// backoffResetAfter is how long a process must run before the restart backoff is reset.
	backoffResetAfter = time.Minute
	maxRestartDelay   = 30 * time.Second
)

// runner keeps one shard's process running, from admission until the shard sleeps or is stopped.
type runner struct {
	cancel   context.CancelFunc
	stopping bool
	done     chan struct{}
	// skipBackoff ends the delay before a restart.
	skipBackoff chan struct{}
	// process is nil between two processes.
	process *process
}

func (r *runner) restartNow() {
	select {
	case r.skipBackoff <- struct{}{}:
	default:
	}
}

// startRunner starts the shard in the background. The caller holds the lock.
func (s *Supervisor) startRunner(e *entry) {
	ctx, cancel := context.WithCancel(context.Background())
	r := &runner{cancel: cancel, done: make(chan struct{}), skipBackoff: make(chan struct{})}
	e.runner = r
	go func() {
		s.keepRunning(ctx, e)
		s.mu.Lock()
		defer s.mu.Unlock()
		e.runner = nil
		close(r.done)
		s.reconcile(e)
		s.admitRefused()
		s.options.Changed(e.namespace.Name)
	}()
}

func (s *Supervisor) keepRunning(ctx context.Context, e *entry) {
	delays := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(maxRestartDelay), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		began := time.Now()
		err := s.runOnce(ctx, e)
		if time.Since(began) > backoffResetAfter {
			delays.Reset()
		}
		pause := delays.NextBackOff()

		s.mu.Lock()
		e.serving, e.runner.process = nil, nil
		skipBackoff := e.runner.skipBackoff
		if ctx.Err() == nil {
			if report.ReasonOf(err, "") == reasons.ShardOverMemoryCap {
				pause = maxRestartDelay
			} else {
				err = report.Problemf(reasons.ShardFailed, "The %s shard is being restarted: %w. For its log, run: nswatcher logs %s.", s.options.Component.Name, err, e.namespace.Name)
			}
			e.restarts++
			e.memory = 0
			restartsTotal.Inc()
			s.setFailure(e, err)
		}
		s.mu.Unlock()

		select {
		case <-time.After(pause):
		case <-skipBackoff:
		case <-ctx.Done():
		}
	}
}

// runOnce runs one process until it exits, and returns why it did.
func (s *Supervisor) runOnce(ctx context.Context, e *entry) error {
	started, granted := s.awaitStartPermit(ctx)
	if !granted {
		return ctx.Err()
	}
	defer started()
	s.mu.Lock()
	namespace, memoryCap, options := e.namespace, s.capOf(e), s.options
	s.mu.Unlock()

	// The ports and API session must outlive the process, or it logs errors while it shuts down.
	resourcesCtx, tearDown := context.WithCancel(context.WithoutCancel(ctx))
	defer tearDown()
	instance, err := s.newInstance(resourcesCtx, namespace.Name, memoryCap)
	if err != nil {
		return err
	}
	p, err := startProcess(ctx, instance, options)
	if err != nil {
		return err
	}
	s.mu.Lock()
	e.runner.process = p
	s.mu.Unlock()

	err = s.awaitReady(p.alive, instance, namespace)
	started()
	if err != nil {
		p.stop(err)
		return p.wait()
	}
	s.mu.Lock()
	if !e.runner.stopping {
		e.serving = instance
		s.setFailure(e, nil)
	}
	s.mu.Unlock()

	return p.wait()
}

func (s *Supervisor) awaitReady(ctx context.Context, instance *Instance, namespace *corev1.Namespace) (err error) {
	component := s.options.Component.Name
	ctx, span := report.Begin(ctx, "start shard", namespace, trace.WithAttributes(attribute.String("component", component)))
	defer func() { report.End(span, err) }()
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("it was not ready within %s", startTimeout))
	defer cancel()

	began := time.Now()
	if instance.Session != nil {
		err = instance.Session.AwaitReady(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	startSeconds.Observe(time.Since(began).Seconds())
	s.options.Reporter.Normal(ctx, report.About(namespace), reasons.ShardStarted, fmt.Sprintf("The %s shard is serving.", component))
	return nil
}
