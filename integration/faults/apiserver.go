package faults

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

const (
	apiDelay = 2 * time.Second
	// workers is the chart's default, and a lane may have twice as many reconciles in flight.
	workers = 16
)

func apiServerSlow(t *testing.T, s *Scene) {
	executor, timer := lab.ComponentPod(t, "executor"), lab.ComponentPod(t, "timer")
	s.strike(t)
	resume := lab.SlowAPIServer(t, apiDelay)
	if s.Tenant == nil {
		s.keepCalling(t, 30*time.Second)
		return
	}

	lab.Kubectl(t, "rollout", "restart", "deployment/timer")
	var newcomers []*lab.Namespace
	for range 4 * workers {
		newcomers = append(newcomers, lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: "true"}))
	}
	var most int
	lab.Eventually(t, "a namespace to be onboarded", func() error {
		most = max(most, reconcilesInFlight(t, executor))
		require.Less(t, time.Since(leaseOf(t, "executor").RenewTime.Time), 20*time.Second, "the executor's Lease has lapsed")
		if ready := newcomers[0].Condition(lab.Ready); ready.Status != corev1.ConditionTrue {
			return fmt.Errorf("it is %v", ready)
		}
		return nil
	})
	assert.Greater(t, most, workers, "the fault was felt")
	assert.LessOrEqual(t, most, 2*workers)
	awaitSuccessor(t, timer, "holds the timer's Lease", holdsLease(t))

	resume()
	for _, ns := range newcomers {
		ns.WaitReady()
	}
}

// reconcilesInFlight is what has been taken from the queue of fresh names and not finished.
func reconcilesInFlight(t *testing.T, pod *corev1.Pod) int {
	t.Helper()
	metrics, err := lab.Fetch("http://" + pod.Status.PodIP + ":8891/metrics")
	require.NoError(t, err)
	count := func(histogram string) int {
		match := regexp.MustCompile(histogram + `_count\{queue="namespaces"\} (\d+)`).FindStringSubmatch(metrics.Body)
		require.NotNil(t, match, histogram)
		n, err := strconv.Atoi(match[1])
		require.NoError(t, err)
		return n
	}
	return count("nswatcher_queue_wait_seconds") - count("nswatcher_queue_work_seconds")
}
