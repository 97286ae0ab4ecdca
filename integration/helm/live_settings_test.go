package helm

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/routing"
)

const (
	settingsMaxInFlight = "nswatcher.fission.io/max-in-flight"
	settingsMemoryCap   = "nswatcher.fission.io/memory-cap"
	settingsInjectors   = "app.kubernetes.io/component=injector"
)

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
	staying.Trigger("outside", routing.To(function, outside))
	lab.WaitServed(t, outside, function.Code)
	cli.ReferToAnArchive(t)
	archives := cli.ForArchives(t, lab.Static(t))

	executor, count := lab.ComponentPod(t, "executor"), len(settingsPods(t))
	pods, warm := lab.Snapshot(t, lab.FissionNamespace(), ""), lab.Snapshot(t, staying.Name, lab.Warm)
	require.NotEmpty(t, warm)
	requireNothingReplaced := func() {
		t.Helper()
		require.Equal(t, pods, lab.Snapshot(t, lab.FissionNamespace(), ""))
		require.Equal(t, warm, lab.Snapshot(t, staying.Name, lab.Warm))
	}
	debugLines := func() int { return strings.Count(lab.Log(t, executor, lab.Sidecar), debugLine) }
	logged, calls := debugLines(), lab.Steady(t, function.Path, function.Code)

	t.Log("An upgrade changes behaviour only.")
	lab.Upgrade(t, lab.Install{Values: fmt.Sprintf(`{logLevel: debug, selector: %s=true, protectedNamespaces: [%s],
  shards: {memoryBudget: 1Gi, memoryCap: 2Mi}, routes: {confine: true, maxInFlight: 2}, pruner: {enabled: false}}`, newLabel, vault.Name)})
	orphan, uploaded := archives.UploadOrphan(), time.Now()
	joining.WaitReady()
	leaving.WaitEvent("Offboarded", "")
	vault.WaitCondition(lab.Ready, corev1.ConditionFalse, "NamespaceProtected")
	lab.WaitStatus(t, outside, http.StatusNotFound)
	settingsWaitMetric(t, lab.ComponentPod(t, "kubewatcher"), "nswatcher_shard_memory_budget_bytes", 1<<30)
	assert.Greater(t, debugLines(), logged)

	holder := joining.Deploy(routing.Holder)
	joining.AddQuietWatchTrigger()
	assert.Contains(t, joining.WaitCondition(lab.Ready, corev1.ConditionFalse, "ShardOverMemoryCap").Message, settingsMemoryCap)
	joining.Annotate(settingsMemoryCap, "128Mi")
	joining.WaitReady()
	lab.WaitServed(t, holder.Path, "")
	release := routing.HoldCalls(t, joining, holder, 2)
	routing.RequireLimited(t, lab.Get(t, holder.Path), 2)
	release()
	requireNothingReplaced()

	t.Log("A bad ConfigMap is reported, and changes nothing even for new pods.")
	good := settingsConfigMap(t)
	require.Equal(t, good.Data["settings.json"], good.Annotations["nswatcher.fission.io/last-good-settings"])
	// The unknown key is unique, and so is the Event. The copy goes too, as with kubectl replace, so the injector must put it back.
	lab.Kubectl(t, "patch", "configmap", "nswatcher", "--type=merge", "-p", fmt.Sprintf(
		`{"metadata": {"annotations": {"nswatcher.fission.io/last-good-settings": null}}, "data": {"settings.json": %q}}`,
		`{"selector": "a=b", "`+staying.Name+`": 1}`))
	assert.Equal(t, corev1.EventTypeWarning, lab.Existing(t, lab.FissionNamespace()).WaitEvent("SettingsRefused", staying.Name).Type)
	injector := lab.Pods(t, lab.FissionNamespace(), settingsInjectors)[0]
	settingsWaitMetric(t, &injector, "nswatcher_settings_valid", 0)
	lab.Kubectl(t, "delete", "pod", "--wait=false", injector.Name, lab.ComponentPod(t, "kubewatcher").Name)
	lab.Eventually(t, "the new pods to have the last good settings", func() error { return settingsReachAll(t, count, good.Data["settings.json"]) })
	require.NoError(t, lab.Answers(outside, http.StatusNotFound, ""))
	const twoGracePeriods = 10 * time.Second
	lab.Consistently(t, max(time.Second, twoGracePeriods-time.Since(uploaded)), "the pruner to stay off", func() error {
		if !strings.Contains(archives.Run("archive", "list"), orphan) {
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
	settingsWaitMetric(t, lab.ComponentPod(t, "kubewatcher"), "nswatcher_shard_memory_budget_bytes", 2<<30)
	archives.WaitPruned(orphan)
	assert.Equal(t, logged, debugLines())

	lab.Upgrade(t, lab.Install{}) // The lab does not know of the rollback.
	requireNothingReplaced()
	calls.RequireNoFailure(t)
}
