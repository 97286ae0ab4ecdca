package shared

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/routing"
)

// requireRefused requires that one call fails promptly, and that its answer and a Warning on the Function say why.
func requireRefused(t *testing.T, ns *lab.Namespace, function lab.Endpoint, reason, says string) {
	t.Helper()
	began := time.Now()
	reply := lab.Get(t, function.Path)
	require.Equal(t, http.StatusInternalServerError, reply.Status, reply.Body)
	assert.Contains(t, reply.Body, reason)
	assert.Less(t, time.Since(began), 30*time.Second, "half of the function's timeout, with the start of a pod on a busy node")
	lab.Eventually(t, "a Warning on the Function", func() error {
		events := ns.Events(reason)
		if !slices.ContainsFunc(events, func(e corev1.Event) bool {
			return e.Type == corev1.EventTypeWarning && e.InvolvedObject.Kind == "Function" && e.InvolvedObject.Name == function.Name && strings.Contains(e.Message, says)
		}) {
			return fmt.Errorf("there are %v", events)
		}
		return nil
	})
}

func TestExecutorServesAgainAfterARuntimeCrashes(t *testing.T) {
	forExecutors(t, allExecutors, func(t *testing.T, ns *lab.Namespace, executor fv1.ExecutorType) {
		function := ns.Serve(lab.Function{Code: lab.Exit, Executor: executor})
		before := podsOfFunction(t, ns, function)

		require.Error(t, lab.Answers(function.Path+"?exit", http.StatusOK, ""))

		lab.WaitServed(t, function.Path, "")
		waitPodsOfFunction(t, ns, function, 1)
		after := podsOfFunction(t, ns, function)
		assert.NotEqual(t, before, after)
		for range 10 {
			assert.Contains(t, after, lab.Get(t, function.Path).Body)
		}
		if executor != fv1.ExecutorTypeContainer { // That has its code in its image, so a restart is enough.
			assert.Contains(t, ns.WaitEvent("RuntimeExited", function.Name).Message, "code 1")
		}
	})
}

func TestExecutorReportsAFunctionThatDoesNotLoad(t *testing.T) {
	forExecutors(t, executorsWithCode, func(t *testing.T, ns *lab.Namespace, executor fv1.ExecutorType) {
		function := ns.DeployCold(lab.Function{Code: lab.Broken, Executor: executor})

		requireRefused(t, ns, function, "FunctionNotLoaded", lab.BrokenError)

		// Pauses of 1, 2, 4 and 8 s leave time for three more attempts.
		audit, calls := lab.StartAudit(t), lab.Steady(t, function.Path, "")
		lab.Consistently(t, 12*time.Second, "the retries to back off", func() error {
			claims := slices.DeleteFunc(audit.Writes(ns.Name, "pods"), func(r lab.APIRequest) bool {
				return r.Verb != "patch" || r.User != lab.Account(lab.FissionNamespace(), "fission-executor")
			})
			if len(claims) > 3 {
				return fmt.Errorf("the claims are %v", claims)
			}
			return nil
		})
		tally := calls.Stop()
		assert.Len(t, tally.Failures, tally.Calls)
		assert.Less(t, tally.Slowest, 15*time.Second)

		ns.SetCode(function.Name, "mended")
		lab.WaitServed(t, function.Path, "mended")
		waitPodsOfFunction(t, ns, function, 1)
	})
}

func TestExecutorNamesTheQuotaThatLeavesNoRoom(t *testing.T) {
	forExecutors(t, executorsWithCode, func(t *testing.T, ns *lab.Namespace, executor fv1.ExecutorType) {
		lift := lab.ImposeQuota(t, ns, "pods=0")
		function := ns.DeployCold(lab.Function{Executor: executor})

		requireRefused(t, ns, function, "PodsRefused", "exceeded quota: tight")

		lift()
		lab.WaitServed(t, function.Path, function.Code)
	})
}

func TestExecutorNamesWhatKeepsAFunctionFromStarting(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	inEnvironment := func(edit func(*fv1.Environment)) lab.Function {
		return lab.Function{Environment: ns.Environment("", edit).Name}
	}
	poolless := inEnvironment(func(e *fv1.Environment) { e.Spec.Poolsize = 0 })
	unbuilt := ns.DeployCold(poolless)
	ns.Kubectl("patch", "package", unbuilt.Name, "--type=merge", "-p", `{"status":{"buildstatus":"failed"}}`)

	var checks sync.WaitGroup
	defer checks.Wait()
	for name, obstacle := range map[string]struct {
		function     lab.Endpoint
		reason, says string
	}{
		"no pool":      {ns.DeployCold(poolless), "InvalidSpec", "has no pool"},
		"failed build": {unbuilt, "PackageNotBuilt", "failed"},
		"no Secret": {ns.DeployCold(lab.Function{Environment: poolless.Environment, Edit: func(f *fv1.Function) {
			f.Spec.Secrets = []fv1.SecretReference{{Namespace: ns.Name, Name: "absent"}}
		}}), "InputMissing", "Secret absent"},
		"no image": {ns.DeployCold(inEnvironment(func(e *fv1.Environment) {
			e.Spec.Runtime.Image, e.Spec.Runtime.Container = "lab.local/absent:1", &corev1.Container{ImagePullPolicy: corev1.PullNever}
		})), "ImageNotPulled", "lab.local/absent:1"},
	} {
		checks.Go(func() {
			t.Run(name, func(t *testing.T) { requireRefused(t, ns.For(t), obstacle.function, obstacle.reason, obstacle.says) })
		})
	}
}

func TestExecutorKeepsOneTenantsTroubleFromAnother(t *testing.T) {
	lab.Parallel(t)
	noisy, neighbour := lab.Managed(t), lab.Managed(t)
	cold := neighbour.DeployCold(lab.Function{})
	huge := noisy.DeployCold(lab.Function{Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) {
		f.Spec.PodSpec.Containers[0].Env = []corev1.EnvVar{{Name: "FILLER", Value: strings.Repeat("x", 1<<19)}}
	}})
	portless := noisy.DeployCold(lab.Function{Executor: fv1.ExecutorTypeContainer, Edit: func(f *fv1.Function) {
		f.Spec.PodSpec.Containers[0].Ports, f.Spec.PodSpec.TerminationGracePeriodSeconds = nil, nil
	}})
	clashing := noisy.DeployCold(lab.Function{Environment: noisy.Environment("", func(e *fv1.Environment) {
		e.Spec.Runtime.PodSpec = &corev1.PodSpec{Containers: []corev1.Container{}, Volumes: []corev1.Volume{{Name: "userfunc"}}}
	}).Name})
	requireRefused(t, noisy, huge, "InvalidSpec", "128")
	requireRefused(t, noisy, portless, "InvalidSpec", "one port")
	requireRefused(t, noisy, clashing, "InvalidSpec", "userfunc")

	stuck := noisy.DeployCold(lab.Function{Code: lab.Slow(time.Hour, "never"), Edit: func(f *fv1.Function) { f.Spec.Concurrency = 2 }})
	ctx, cancel := context.WithCancel(t.Context())
	var burst sync.WaitGroup
	defer burst.Wait()
	defer cancel()
	for range 200 {
		burst.Go(func() { _, _ = routing.Fetch(ctx, lab.RouterURL(stuck.Path)) })
	}
	waitPodsOfFunction(t, noisy, stuck, 2)
	neighbour.WaitPools(1)

	began := time.Now()
	require.NoError(t, lab.Answers(cold.Path, http.StatusOK, cold.Code))
	assert.Less(t, time.Since(began), 5*time.Second)
	assert.Len(t, podsOfFunction(t, noisy, stuck), 2, "pods that are starting count toward the concurrency")
}
