package integration

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

const (
	settingsMaxInFlight = "nswatcher.fission.io/max-in-flight"
	settingsMemoryCap   = "nswatcher.fission.io/memory-cap"
	settingsSuspended   = "nswatcher.fission.io/suspended"
	settingsInjectors   = "app.kubernetes.io/component=injector"
)

var settingsHolder = lab.Function{Code: lab.Hold, Edit: func(f *fv1.Function) { f.Spec.FunctionTimeout = 120 }}

func settingsConfigMap(t *testing.T) *corev1.ConfigMap {
	t.Helper()
	configMap, err := lab.Kube.CoreV1().ConfigMaps(lab.FissionNamespace()).Get(t.Context(), "nswatcher", metav1.GetOptions{})
	require.NoError(t, err)
	return configMap
}

// settingsReachAll says why not all of so many sidecars and injectors are ready, with the document in force.
func settingsReachAll(t *testing.T, count int, document string) error {
	pods := settingsPods(t)
	if len(pods) != count {
		return fmt.Errorf("there are %d pods of %d", len(pods), count)
	}
	for _, pod := range pods {
		if !lab.IsReady(&pod) {
			return fmt.Errorf("pod %s is not ready", pod.Name)
		}
		if err := lab.HasSettings(&pod, document); err != nil {
			return err
		}
	}
	return nil
}

func settingsPods(t *testing.T) []corev1.Pod {
	return append(lab.Pods(t, lab.FissionNamespace(), installSelector), lab.Pods(t, lab.FissionNamespace(), settingsInjectors)...)
}

func settingsWaitMetric(t *testing.T, pod *corev1.Pod, name string, value float64) {
	t.Helper()
	line := fmt.Sprintf("\n%s %g\n", name, value)
	lab.Eventually(t, pod.Name+" to export"+line, func() error {
		response, err := lab.Fetch("http://" + pod.Status.PodIP + ":8891/metrics")
		if err == nil && !strings.Contains(response.Body, line) {
			err = errors.New("it does not")
		}
		return err
	})
}

// settingsHoldCalls keeps calls to a settingsHolder open until release, and fails the test if one ends earlier.
func settingsHoldCalls(t *testing.T, ns *lab.Namespace, function lab.Endpoint, count int) (release func()) {
	t.Helper()
	want := len(ns.Calls(function.Name)) + count
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	release = func() {
		cancel()
		calls.Wait()
	}
	t.Cleanup(release)
	for range count {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, lab.RouterURL(function.Path+"?for=110s"), nil)
		require.NoError(t, err)
		calls.Go(func() {
			response, err := lab.Do(request)
			assert.ErrorIs(t, err, context.Canceled, "an accepted call ended with HTTP %d %s", response.Status, response.Body)
		})
	}
	lab.Eventually(t, "the calls to arrive", func() error {
		if got := len(ns.Calls(function.Name)); got < want {
			return fmt.Errorf("%d of %d have", got, want)
		}
		return nil
	})
	return release
}

func settingsRequireLimited(t *testing.T, path string, limit int) {
	t.Helper()
	refusal := lab.Get(t, path)
	require.Equal(t, http.StatusTooManyRequests, refusal.Status, refusal.Body)
	assert.NotEmpty(t, refusal.Header.Get("Retry-After"))
	assert.Contains(t, refusal.Body, fmt.Sprint(limit, " calls in flight"))
}

func TestSettingsApplyLive(t *testing.T) {
	lab.Use(t, lab.Install{})
	t.Cleanup(func() {
		if t.Failed() {
			lab.Dirty(t)
		}
	})
	const newLabel, debugLine = "lab.local/live", `"level":"DEBUG","msg":"step"`
	both := map[string]string{lab.ManagedLabel: "true", newLabel: "true"}
	staying, vault := lab.CreateNamespace(t, lab.UniqueName(t), both), lab.CreateNamespace(t, lab.UniqueName(t), both)
	leaving, joining := lab.Managed(t), lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{newLabel: "true"})
	vault.WaitReady()
	// These keep it from the limits below, which no tenant could work under.
	staying.Annotate(settingsMemoryCap, "128Mi")
	staying.Annotate(settingsMaxInFlight, "100")
	function, outside := staying.Serve(lab.Function{}), "/outside-"+staying.Name
	staying.Trigger("outside", routingTo(function, outside))
	lab.WaitServed(t, outside, function.Code)
	archives := newArchiveCLI(t, lab.Static(t))

	executor, count := lab.ComponentPod(t, "executor"), len(settingsPods(t))
	pods, warm := lab.Snapshot(t, lab.FissionNamespace(), ""), lab.Snapshot(t, staying.Name, lifeWarm)
	require.NotEmpty(t, warm)
	requireNothingReplaced := func() {
		t.Helper()
		require.Equal(t, pods, lab.Snapshot(t, lab.FissionNamespace(), ""))
		require.Equal(t, warm, lab.Snapshot(t, staying.Name, lifeWarm))
	}
	debugLines := func() int { return strings.Count(lab.Log(t, executor, lab.Sidecar), debugLine) }
	logged, calls := debugLines(), lab.Steady(t, function.Path, function.Code)

	t.Log("An upgrade changes behaviour only.")
	lab.Upgrade(t, lab.Install{Values: fmt.Sprintf(`{logLevel: debug, selector: %s=true, protectedNamespaces: [%s],
  shards: {memoryBudget: 1Gi, memoryCap: 2Mi}, routes: {confine: true, maxInFlight: 2}, pruner: {enabled: false}}`, newLabel, vault.Name)})
	orphan, uploaded := archives.uploadOrphan(), time.Now()
	joining.WaitReady()
	leaving.WaitEvent("Offboarded", "")
	vault.WaitCondition(lab.Ready, corev1.ConditionFalse, "NamespaceProtected")
	lab.WaitStatus(t, outside, http.StatusNotFound)
	settingsWaitMetric(t, executor, "nswatcher_shard_memory_budget_bytes", 1<<30)
	assert.Greater(t, debugLines(), logged)

	holder := joining.Deploy(settingsHolder)
	assert.Contains(t, joining.WaitCondition(lab.Ready, corev1.ConditionFalse, "ShardOverMemoryCap").Message, settingsMemoryCap)
	joining.Annotate(settingsMemoryCap, "128Mi")
	lab.WaitServed(t, holder.Path, "")
	release := settingsHoldCalls(t, joining, holder, 2)
	settingsRequireLimited(t, holder.Path, 2)
	release()
	requireNothingReplaced()

	t.Log("A bad ConfigMap is reported, and changes nothing even for new pods.")
	good := settingsConfigMap(t)
	require.Equal(t, good.Data["settings.json"], good.Annotations["nswatcher.fission.io/last-good-settings"])
	// The unknown key is unique, and so is the Event. The copy goes too, as with kubectl replace, so the injector must put it back.
	installKubectl(t, "patch", "configmap", "nswatcher", "--type=merge", "-p", fmt.Sprintf(
		`{"metadata": {"annotations": {"nswatcher.fission.io/last-good-settings": null}}, "data": {"settings.json": %q}}`,
		`{"selector": "a=b", "`+staying.Name+`": 1}`))
	assert.Equal(t, corev1.EventTypeWarning, lab.Existing(t, lab.FissionNamespace()).WaitEvent("SettingsRefused", staying.Name).Type)
	injector := lab.Pods(t, lab.FissionNamespace(), settingsInjectors)[0]
	settingsWaitMetric(t, &injector, "nswatcher_settings_valid", 0)
	installKubectl(t, "delete", "pod", "--wait=false", injector.Name, lab.ComponentPod(t, "kubewatcher").Name)
	lab.Eventually(t, "the new pods to have the last good settings", func() error { return settingsReachAll(t, count, good.Data["settings.json"]) })
	require.NoError(t, lab.Answers(outside, http.StatusNotFound, ""))
	const twoGracePeriods = 10 * time.Second
	lab.Consistently(t, max(time.Second, twoGracePeriods-time.Since(uploaded)), "the pruner to stay off", func() error {
		if !strings.Contains(archives.run("archive", "list"), orphan) {
			return errors.New("the orphan was pruned")
		}
		return nil
	})

	t.Log("A rollback is in force within seconds.")
	pods = lab.Snapshot(t, lab.FissionNamespace(), "")
	lab.Run(t, "helm", "rollback", "nswatcher", "-n", lab.FissionNamespace(), "--force-conflicts")
	restored := settingsConfigMap(t).Data["settings.json"]
	require.Contains(t, restored, `"selector":"fission.io/managed=true"`)
	lab.Within(t, 10*time.Second, "the earlier settings", func() error { return settingsReachAll(t, count, restored) })
	logged = debugLines()
	lab.WaitServed(t, outside, function.Code)
	leaving.WaitReady()
	vault.WaitReady()
	joining.WaitEvent("Offboarded", "")
	settingsWaitMetric(t, executor, "nswatcher_shard_memory_budget_bytes", 2<<30)
	archives.waitPruned(orphan)
	assert.Equal(t, logged, debugLines())

	lab.Upgrade(t, lab.Install{}) // The lab does not know of the rollback.
	requireNothingReplaced()
	calls.RequireNoFailure(t)
}

func TestSettingsLimitOneTenantsCalls(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	function := ns.Serve(settingsHolder)
	release := settingsHoldCalls(t, ns, function, 3)

	ns.Annotate(settingsMaxInFlight, "2")
	lab.WaitStatus(t, function.Path, http.StatusTooManyRequests)
	settingsRequireLimited(t, "/fission-function"+function.Path, 2)

	ns.Annotate(settingsMaxInFlight, "many")
	ns.Annotate(settingsMemoryCap, "256")
	for _, key := range []string{settingsMaxInFlight, settingsMemoryCap} {
		assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("AnnotationRefused", key).Type)
	}
	settingsRequireLimited(t, function.Path, 2)

	ns.Annotate(settingsMaxInFlight, "4")
	lab.WaitServed(t, function.Path, "")
	release()
	assert.Empty(t, ns.Events("ShardOverMemoryCap"))
}

func TestSettingsSuspendOneTenant(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	c := newFissionCLI(t, ns)
	r := c.createRecorder()
	path := c.functionPath(r.function)
	c.run("timetrigger", "create", "--name", "tick", "--function", r.function, "--cron", "@every 1s", "--method", "POST")
	r.waitCalls(1, isTick)
	objects := func() string {
		return lifeKubectl(t, ns, "get", "serviceaccounts,roles,rolebindings,deployments,services,functions,timetriggers", "-o", "jsonpath={.items[*].metadata.uid}") +
			fmt.Sprint(lab.Snapshot(t, ns.Name, lifeWarm))
	}
	before := objects()

	ns.Annotate(settingsSuspended+"-reason", "the bill is unpaid")
	ns.Annotate(settingsSuspended, "true")
	assert.Contains(t, ns.WaitCondition(lab.Ready, corev1.ConditionFalse, "Suspended").Message, "the bill is unpaid")
	c.waitShards("timer", 0)
	const refusal = "nswatcher: This namespace is suspended: the bill is unpaid.\n"
	require.NoError(t, lab.Answers(path, http.StatusServiceUnavailable, refusal))

	ticks := len(r.calls(isTick))
	ns.Annotate(settingsSuspended, "no more")
	assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("AnnotationRefused", settingsSuspended).Type)
	// This is longer than the lab's grace period for offboarding.
	lab.Consistently(t, 5*time.Second, "the suspension to hold", func() error { return lab.Answers(path, http.StatusServiceUnavailable, refusal) })
	assert.Len(t, r.calls(isTick), ticks)
	assert.Equal(t, before, objects())

	lifeKubectl(t, ns, "annotate", "namespace", ns.Name, settingsSuspended+"-")
	ns.WaitReady()
	require.NoError(t, lab.Answers(path, http.StatusOK, "recorded"))
	r.waitCalls(ticks+1, isTick)
	assert.Equal(t, before, objects())
}
