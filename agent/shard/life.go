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

	"nswatcher/internal/report"
)

const (
	// startTimeout is longer than the 30 s after which Fission gives up a start without exiting.
	startTimeout = 40 * time.Second
	// steadyAfter is how long a process must last for its next restart to be quick again.
	steadyAfter    = time.Minute
	longestRestart = 30 * time.Second
)

// life is a run of processes for one slot, each restarting the last, from admission until sleep or Stop.
type life struct {
	cancel context.CancelFunc
	ending bool
	over   chan struct{}
	// hurried cuts the pause between two processes short.
	hurried chan struct{}
	// process is nil between two processes.
	process *process
}

func (l *life) hurry() {
	select {
	case l.hurried <- struct{}{}:
	default:
	}
}

// begin starts a life. The caller holds the lock.
func (s *Supervisor) begin(sl *slot) {
	ctx, cancel := context.WithCancel(context.Background())
	l := &life{cancel: cancel, over: make(chan struct{}), hurried: make(chan struct{})}
	sl.life = l
	go func() {
		s.keepRunning(ctx, sl)
		s.mu.Lock()
		defer s.mu.Unlock()
		sl.life = nil
		close(l.over)
		s.settle(sl)
		s.admitRefused()
	}()
}

func (s *Supervisor) keepRunning(ctx context.Context, sl *slot) {
	pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond), backoff.WithMultiplier(2),
		backoff.WithMaxInterval(longestRestart), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		began := time.Now()
		err := s.runOnce(ctx, sl)
		if time.Since(began) > steadyAfter {
			pace.Reset()
		}
		pause := pace.NextBackOff()

		s.mu.Lock()
		sl.serving, sl.life.process = nil, nil
		hurried := sl.life.hurried
		if ctx.Err() == nil {
			if report.ReasonOf(err, "") == ReasonOverCap {
				pause = longestRestart
			} else {
				err = report.Problemf(ReasonFailed, "The %s shard is being restarted: %w. For its log, run: nswatcher logs %s.", s.options.Component.Name, err, sl.namespace.Name)
			}
			sl.restarts++
			sl.memory = 0
			restartsTotal.Inc()
			s.setFailure(sl, err)
		}
		s.mu.Unlock()

		select {
		case <-time.After(pause):
		case <-hurried:
		case <-ctx.Done():
		}
	}
}

// runOnce returns why the process ended, once it has.
func (s *Supervisor) runOnce(life context.Context, sl *slot) error {
	started, granted := s.awaitTurn(life, sl)
	if !granted {
		return life.Err()
	}
	defer started()
	s.mu.Lock()
	namespace, memoryCap, options := sl.namespace, s.capOf(sl), s.options
	s.mu.Unlock()

	// The process's surroundings must outlast it, or it fails loudly while it shuts down.
	surroundings, tearDown := context.WithCancel(context.WithoutCancel(life))
	defer tearDown()
	instance, err := s.newInstance(surroundings, sl, namespace.Name, memoryCap)
	if err != nil {
		return err
	}
	p, err := startProcess(life, instance, options)
	if err != nil {
		return err
	}
	s.mu.Lock()
	sl.life.process = p
	s.mu.Unlock()

	err = s.awaitReady(p.alive, instance, namespace)
	started()
	if err != nil {
		p.stop(err)
		return p.wait()
	}
	s.mu.Lock()
	if !sl.life.ending {
		sl.serving = instance
		s.setFailure(sl, nil)
		s.broadcast()
	}
	s.mu.Unlock()

	if s.options.HealthPath != "" {
		p.stop(watchHealth(p.alive, instance.Addr, s.options.HealthPath))
	}
	return p.wait()
}

func (s *Supervisor) awaitReady(ctx context.Context, instance *Instance, namespace *corev1.Namespace) (err error) {
	component := s.options.Component.Name
	ctx, span := report.Begin(ctx, "start shard", namespace, trace.WithAttributes(attribute.String("component", component)))
	defer func() { report.End(span, err) }()
	ctx, cancel := context.WithTimeoutCause(ctx, startTimeout, fmt.Errorf("it was not ready within %s", startTimeout))
	defer cancel()

	began := time.Now()
	if s.options.HealthPath != "" {
		err = awaitHealth(ctx, instance.Addr, s.options.HealthPath)
	}
	if err == nil && instance.Session != nil {
		err = instance.Session.AwaitReady(ctx)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	startSeconds.Observe(time.Since(began).Seconds())
	s.options.Reporter.Normal(ctx, report.About(namespace), ReasonStarted, fmt.Sprintf("The %s shard is serving.", component))
	return nil
}
