package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

var onboardingReasons = []string{"NamespaceSeen", "ComponentsBound", "AccountsEnsured", "Provisioned", "TriggerSetRegistered", "Ready"}

func TestOnboardingBesideARunningFission(t *testing.T) {
	lab.Use(t, lab.Install{NoNswatcher: true})
	tenant := lab.NewNamespace(t)
	tenant.Label()
	early := tenant.Deploy(lab.Function{Executor: fv1.ExecutorTypeNewdeploy}) // at zero scale it needs no shard
	lab.Static(t).Serve(lab.Function{})                                       // made later, so the router has had time to see the tenant's trigger too
	assert.Equal(t, http.StatusNotFound, lab.Get(t, early.Path).Status, "stock Fission serves a labelled namespace")
	assert.Empty(t, tenant.Get().Status.Conditions)
	refused := lab.Try(t, "nswatcher", "smoke")
	assert.Equal(t, 1, refused.ExitCode)
	assert.Contains(t, refused.Stderr, "not installed")

	lab.Upgrade(t, lab.Install{})
	tenant.WaitReady()

	t.Run("a sidecar's working set, less its shards, stays under 40 MB", func(t *testing.T) {
		idle := 0
		for _, pod := range lab.Pods(t, lab.FissionNamespace(), "svc") {
			isSidecar := func(c corev1.Container) bool { return c.Name == lab.Sidecar }
			if slices.ContainsFunc(pod.Spec.InitContainers, isSidecar) {
				agent, used := lab.Agent(t, &pod), int64(0)
				lab.Eventually(t, pod.Name+" to get over its start", func() error {
					used = agent.WorkingSet(t)
					for _, shard := range lab.Shards(t, &pod, "") {
						used -= shard.PrivateMemory()
					}
					if used <= 0 || used >= 40e6 {
						return fmt.Errorf("it is %d bytes", used)
					}
					return nil
				})
				t.Logf("%s: working set %.1f MB, RSS %.1f MB", pod.Name, float64(used)/1e6, float64(agent.RSS())/1e6)
				idle++
			}
		}
		assert.NotZero(t, idle)
	})

	lab.WaitServed(t, early.Path, early.Code)

	t.Run("ten onboardings disturb no neighbour", func(t *testing.T) {
		static := lab.Static(t)
		neighbour, managed := static.Serve(lab.Function{}), tenant.For(t).Serve(lab.Function{})
		warmPods := func() []map[string]lab.PodState {
			return []map[string]lab.PodState{
				lab.Snapshot(t, static.Name, "functionName="+neighbour.Name),
				lab.Snapshot(t, tenant.Name, "functionName="+managed.Name),
				lab.Snapshot(t, lab.FissionNamespace(), "svc"),
			}
		}
		before := warmPods()
		for _, pods := range before {
			require.NotEmpty(t, pods)
		}
		staticCalls, managedCalls := lab.Steady(t, neighbour.Path, neighbour.Code), lab.Steady(t, managed.Path, managed.Code)

		var endpoints []lab.Endpoint
		for range 10 {
			endpoints = append(endpoints, lab.Managed(t).Deploy(lab.Function{Executor: fv1.ExecutorTypeContainer}))
		}
		for _, endpoint := range endpoints {
			lab.WaitServed(t, endpoint.Path, endpoint.Code)
		}

		staticCalls.RequireNoFailure(t)
		managedCalls.RequireNoFailure(t)
		assert.Equal(t, before, warmPods())
	})
}

func TestOnboardingLabelFirst(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	ns.Label()
	lab.Run(t, "kubectl", "wait", "--for=condition=FissionReady", "--timeout=2m", "namespace/"+ns.Name)

	description := lab.Run(t, "kubectl", "describe", "namespace", ns.Name)
	for _, kind := range []string{lab.Provisioned, lab.Routed, lab.Ready} {
		assert.Regexp(t, kind+` +True`, description)
	}
	for _, reason := range onboardingReasons {
		assert.Equal(t, corev1.EventTypeNormal, ns.WaitEvent(reason, "").Type)
	}
	events := lab.Run(t, "kubectl", "events", "-n", ns.Name, "--for", "namespace/"+ns.Name)
	var log []string
	for _, component := range []string{"executor", "router"} {
		log = slices.AppendSeq(log, strings.Lines(lab.Log(t, lab.ComponentPod(t, component), lab.Sidecar)))
	}
	for _, reason := range onboardingReasons {
		assert.Contains(t, events, " "+reason+" ")
		assert.True(t, slices.ContainsFunc(log, func(line string) bool {
			return strings.Contains(line, `"`+ns.Name+`"`) && strings.Contains(line, `"`+reason+`"`)
		}), "no log line for %s", reason)
	}

	for _, executor := range []fv1.ExecutorType{fv1.ExecutorTypePoolmgr, fv1.ExecutorTypeNewdeploy, fv1.ExecutorTypeContainer} {
		ns.Serve(lab.Function{Executor: executor, Code: "hello from " + string(executor)})
	}
}

func TestOnboardingObjectsFirst(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	endpoint := ns.Deploy(lab.Function{})
	lab.Consistently(t, time.Second, "before the label", func() error { return lab.Answers(endpoint.Path, http.StatusNotFound, "") })

	ns.Label()
	ns.WaitReady()
	lab.WaitServed(t, endpoint.Path, endpoint.Code)
}

func TestOnboardingCreatedWithTheLabel(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	endpoint := ns.Serve(lab.Function{})

	triggers := lab.Fission.CoreV1().HTTPTriggers(ns.Name)
	trigger, err := triggers.Get(t.Context(), endpoint.Name, metav1.GetOptions{})
	require.NoError(t, err)
	moved := endpoint.Path + "-moved"
	trigger.Spec.RelativeURL = moved
	_, err = triggers.Update(t.Context(), trigger, metav1.UpdateOptions{})
	require.NoError(t, err)
	lab.WaitServed(t, moved, endpoint.Code)
	assert.Equal(t, http.StatusNotFound, lab.Get(t, endpoint.Path).Status)

	require.NoError(t, triggers.Delete(t.Context(), endpoint.Name, metav1.DeleteOptions{}))
	lab.WaitStatus(t, moved, http.StatusNotFound)
}

func TestOnboardingNeedsTheExactLabelValue(t *testing.T) {
	lab.Parallel(t)
	var nearMisses []*lab.Namespace
	for _, value := range []string{"True", "yes", ""} {
		ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: value})
		assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("", lab.ManagedLabel+"=true").Type, "value %q", value)
		nearMisses = append(nearMisses, ns)
	}
	declined := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: "false"})
	lab.Managed(t) // once this is ready, the others have had their turn in the queue

	assert.Empty(t, declined.Events(""), "false is no near miss")
	for _, ns := range append(nearMisses, declined) {
		assert.Empty(t, ns.Get().Status.Conditions)
		assert.Empty(t, lab.Run(t, "kubectl", "get", "-n", ns.Name, "-o", "name", "roles,rolebindings"))
	}

	nearMisses[0].Label()
	nearMisses[0].WaitReady()
}

func TestOnboardingLeavesALabelledStaticNamespaceToTheHost(t *testing.T) {
	lab.Use(t, lab.Install{})
	ns := lab.Static(t)
	endpoint := ns.Serve(lab.Function{})
	before := lab.Snapshot(t, ns.Name, "functionName="+endpoint.Name)
	calls := lab.Steady(t, endpoint.Path, endpoint.Code)

	t.Cleanup(ns.Unlabel)
	ns.Label()
	ns.WaitCondition(lab.Provisioned, corev1.ConditionTrue, "ServedByHost")
	ns.WaitReady()
	ns.Serve(lab.Function{})
	for _, component := range []string{"executor", "router"} {
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, component), ns.Name), component)
	}

	ns.Unlabel()
	ns.WaitCondition(lab.Provisioned, "", "")
	calls.RequireNoFailure(t)
	assert.Equal(t, before, lab.Snapshot(t, ns.Name, "functionName="+endpoint.Name))
}

// runSmoke runs the five steps with the lab's environment image.
func runSmoke(t *testing.T, binary string, flags ...string) lab.Result {
	t.Helper()
	return lab.Try(t, append([]string{binary, "smoke", "--image", lab.EnvImage, "--code", "hello from layer1"}, flags...)...)
}

func requireFiveOfFive(t *testing.T, result lab.Result) {
	t.Helper()
	require.Zero(t, result.ExitCode, result.String())
	require.Contains(t, result.Stdout, "\nHTTP 200 - hello from layer1\nPASS=5 FAIL=0\n")
}

func TestSmoke(t *testing.T) {
	lab.Use(t, lab.Install{}) // smoke fails if any of Fission's containers restarts meanwhile
	requireDeleted := func(t *testing.T, name string) {
		t.Helper()
		state := lab.Run(t, "kubectl", "get", "namespace", name, "--ignore-not-found", "-o", "jsonpath={.status.phase}")
		require.NotEqual(t, "Active", state)
	}

	t.Run("passes and cleans up", func(t *testing.T) {
		t.Parallel()
		name := lab.UniqueName(t)
		requireFiveOfFive(t, runSmoke(t, "nswatcher", "-n", name))
		requireDeleted(t, name)
	})

	t.Run("copies a pull secret and calls a given URL", func(t *testing.T) {
		t.Parallel()
		source, name := lab.NewNamespace(t), lab.UniqueName(t)
		lab.Run(t, "kubectl", "create", "secret", "docker-registry", "login", "-n", source.Name,
			"--docker-server=lab.local", "--docker-username=lab", "--docker-password=lab")
		t.Cleanup(func() { lab.Try(t, "kubectl", "delete", "namespace", name, "--wait=false") })
		requireFiveOfFive(t, runSmoke(t, "nswatcher", "-n", name, "--keep", "--pull-secret", source.Name+"/login", "--router-url", lab.RouterURL("")))

		lab.Run(t, "kubectl", "get", "secret", "login", "-n", name)
		pods := lab.Pods(t, name, "functionName=hello")
		require.NotEmpty(t, pods)
		assert.Contains(t, pods[0].Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: "login"})
	})

	t.Run("fails on a wrong reply and cleans up", func(t *testing.T) {
		t.Parallel()
		name := lab.UniqueName(t)
		result := runSmoke(t, "nswatcher", "-n", name, "--code", "goodbye")
		assert.Equal(t, 1, result.ExitCode)
		assert.Contains(t, result.Stdout, "HTTP 200 - goodbye")
		assert.Contains(t, result.Stdout, "PASS=4 FAIL=1")
		requireDeleted(t, name)
	})

	t.Run("leaves an existing namespace alone", func(t *testing.T) {
		t.Parallel()
		ns := lab.NewNamespace(t)
		before := ns.Get()
		result := runSmoke(t, "nswatcher", "-n", ns.Name)
		assert.Equal(t, 1, result.ExitCode)
		assert.Contains(t, result.Stdout, fmt.Sprintf("%q already exists", ns.Name))
		assert.Equal(t, before, ns.Get())
	})
}
