package injector

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"nswatcher/internal/api/names"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/report"
)

const document = "image: ours"

var readyStatus = corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}

func configOf(t *testing.T, document string) injection.Config {
	t.Helper()
	config, err := injection.ParseConfig([]byte(document))
	require.NoError(t, err)
	return config
}

func stockPod(c fission.Component, env ...corev1.EnvVar) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: c.Name, Labels: map[string]string{fission.SvcLabel: c.Svc}},
		Spec: corev1.PodSpec{ServiceAccountName: c.Account(), Containers: []corev1.Container{{
			Name: c.Container, Command: []string{"/fission-bundle"}, Args: []string{"--routerPort", "8888", "--storageServicePort", "8000"}, Env: env,
		}}},
		Status: readyStatus,
	}
}

func injectedPod(t *testing.T, c fission.Component, document string) *corev1.Pod {
	t.Helper()
	pod, err := configOf(t, document).Inject(stockPod(c))
	require.NoError(t, err)
	return pod
}

func deploymentOf(pod *corev1.Pod) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: pod.ObjectMeta, Spec: appsv1.DeploymentSpec{
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
}

func replica(name, document string) *corev1.Pod {
	set, _ := labels.ConvertSelectorToLabelsMap(replicaSelector)
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: name, Labels: set},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Env: []corev1.EnvVar{{Name: configEnv, Value: document}}}}},
		Status:     readyStatus,
	}
}

// admitAs answers dry runs, which the fake client would otherwise store.
func admitAs(client *fake.Clientset, admit func(*corev1.Pod) error) {
	client.PrependReactor("create", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
		create, _ := action.(clienttesting.CreateAction)
		pod, _ := create.GetObject().(*corev1.Pod)
		return true, pod, admit(pod)
	})
}

func rollerOf(t *testing.T, client *fake.Clientset) roller {
	t.Helper()
	reporter := report.Reporter{Recorder: &record.FakeRecorder{}}
	return roller{
		client: client, namespace: "faas", config: configOf(t, document), document: document,
		reporter: reporter, refusals: &refusals{warnings: report.Warnings{Reporter: reporter}}, warnings: &report.Warnings{Reporter: reporter},
	}
}

// rolled syncs twice, and names each workload that was patched.
func rolled(t *testing.T, client *fake.Clientset) []string {
	t.Helper()
	client.ClearActions()
	admitAs(client, func(*corev1.Pod) error { return nil })
	r := rollerOf(t, client)
	require.NoError(t, r.sync(t.Context()))
	require.NoError(t, r.sync(t.Context()))
	var patched []string
	for _, action := range client.Actions() {
		if patch, ok := action.(clienttesting.PatchAction); ok {
			patched = append(patched, patch.GetResource().Resource+"/"+patch.GetName())
		}
	}
	return patched
}

func TestOnlyOutdatedWorkloadsAreRolledAndOnlyOnce(t *testing.T) {
	router, optedOut := deploymentOf(stockPod(fission.Router)), stockPod(fission.KEDA)
	optedOut.Labels[injection.OptOutLabel] = "false"
	evicted := stockPod(fission.Timer)
	evicted.Name, evicted.Status.Phase = "evicted", corev1.PodFailed
	client := fake.NewSimpleClientset(webhookConfiguration(), replica("a", document),
		&appsv1.DaemonSet{ObjectMeta: router.ObjectMeta, Spec: appsv1.DaemonSetSpec{Template: router.Spec.Template}}, stockPod(fission.Router),
		deploymentOf(stockPod(fission.Executor)), injectedPod(t, fission.Executor, "image: older"),
		deploymentOf(stockPod(fission.Timer)), injectedPod(t, fission.Timer, document), evicted,
		deploymentOf(optedOut), injectedPod(t, fission.KEDA, "image: older"),
	)

	assert.ElementsMatch(t, []string{"daemonsets/router", "deployments/executor"}, rolled(t, client))
}

func TestOnlyTheWorkloadsWhoseShapeDiffersAreRolled(t *testing.T) {
	for before, want := range map[string][]string{
		"settings: {logLevel: debug, selector: a=b, shards: {memoryBudget: 1Gi}}": nil,
		"componentResources: {timer: {requests: {memory: 64Mi}}}":                 {"deployments/timer"},
		"settings: {routes: {drainDelay: 1s}}":                                    {"deployments/router"},
	} {
		objects := []runtime.Object{webhookConfiguration(), replica("a", document)}
		for _, c := range fission.Components {
			objects = append(objects, deploymentOf(stockPod(c)), injectedPod(t, c, document+"\n"+before))
		}
		assert.Equal(t, want, rolled(t, fake.NewSimpleClientset(objects...)), before)
	}
}

func TestNothingIsRolledWhileAReplicaMayAnswerOtherwise(t *testing.T) {
	starting, stopping, lost := replica("a", document), replica("old", "image: older"), replica("old", "image: older")
	starting.Status = corev1.PodStatus{}
	stopping.DeletionTimestamp, lost.DeletionTimestamp = new(metav1.NewTime(time.Now().Add(time.Hour))), new(metav1.NewTime(time.Now().Add(-time.Hour)))
	cluster := func(replicas ...runtime.Object) *fake.Clientset {
		return fake.NewSimpleClientset(append(replicas, webhookConfiguration(), deploymentOf(stockPod(fission.Timer)), stockPod(fission.Timer))...)
	}

	assert.Empty(t, rolled(t, cluster(starting)))
	assert.Empty(t, rolled(t, cluster(replica("a", document), replica("b", "image: newer"))))
	assert.Empty(t, rolled(t, cluster(replica("a", document), stopping)))
	assert.Len(t, rolled(t, cluster(replica("a", document), lost)), 1)
}

func TestThePrunerStaysOffUntilAReinstall(t *testing.T) {
	on := corev1.EnvVar{Name: injection.PrunerEnv, Value: "true"}
	// Without an interval, Fission's own values have turned the pruner off.
	for interval, afterReinstall := range map[string]string{"60": "true", "": "false"} {
		stock := stockPod(fission.Storage, on, corev1.EnvVar{Name: "PRUNE_INTERVAL", Value: interval})
		client := fake.NewSimpleClientset(webhookConfiguration(), replica("a", document), deploymentOf(stock), stock)
		pruner := func() string {
			deployment, err := client.AppsV1().Deployments("faas").Get(t.Context(), stock.Name, metav1.GetOptions{})
			require.NoError(t, err)
			return fission.ContainerEnv(&deployment.Spec.Template.Spec.Containers[0])(injection.PrunerEnv)
		}

		require.NoError(t, uninstaller(t, client, "tenant").eject(t.Context()))
		assert.Equal(t, "false", pruner())

		assert.Len(t, rolled(t, client), 1)
		assert.Equal(t, afterReinstall, pruner())
	}
}

func TestTheUninstallHookDoesNothingBesideAnInstall(t *testing.T) {
	client := fake.NewSimpleClientset(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: names.Product}}, deploymentOf(stockPod(fission.Storage)))

	require.NoError(t, (&injector{client: client, namespace: "faas"}).eject(t.Context()))

	assert.Len(t, client.Actions(), 1)
}

func TestVerifyNamesEachFault(t *testing.T) {
	client := fake.NewSimpleClientset(deploymentOf(stockPod(fission.Router)), stockPod(fission.Router), deploymentOf(stockPod(fission.Executor)),
		deploymentOf(stockPod(fission.Timer)), injectedPod(t, fission.Timer, document))
	workloads, err := listWorkloads(t.Context(), client, "faas")
	require.NoError(t, err)

	err = verifyWorkloads(configOf(t, document), "faas", workloads)

	require.ErrorContains(t, err, "the sidecar of pod router is missing")
	require.ErrorContains(t, err, "Deployment/executor has no ready pod")
	assert.NotContains(t, err.Error(), "timer")
	require.ErrorContains(t, verifyWorkloads(configOf(t, document), "faas", nil), "holds no Fission")
}

func TestAWorkloadWhoseNextPodWouldBeRefusedIsNotRolled(t *testing.T) {
	client := fake.NewSimpleClientset(webhookConfiguration(), replica("a", document),
		deploymentOf(stockPod(fission.Timer)), stockPod(fission.Timer),
		deploymentOf(stockPod(fission.Executor)), injectedPod(t, fission.Executor, "image: older"))
	admitAs(client, func(pod *corev1.Pod) error {
		if pod.Labels[injection.OptOutLabel] == "false" {
			return nil
		}
		return apierrors.NewForbidden(corev1.Resource("pods"), pod.Name, errors.New("must specify limits.cpu for: nswatcher"))
	})
	r := rollerOf(t, client)

	require.ErrorContains(t, r.sync(t.Context()), "set sidecar.resources.limits.cpu")

	assert.False(t, slices.ContainsFunc(client.Actions(), func(action clienttesting.Action) bool { return action.GetVerb() == "patch" }))
	assert.True(t, r.refusals.skipsSidecar(stockPod(fission.Timer)))
	assert.False(t, r.refusals.skipsSidecar(stockPod(fission.Executor)), "it would lose its sidecar")

	admitAs(client, func(*corev1.Pod) error { return nil })
	require.NoError(t, r.sync(t.Context()))
	assert.False(t, r.refusals.skipsSidecar(stockPod(fission.Timer)))
}

func TestARollByAnotherReplicaEndsARefusal(t *testing.T) {
	client := fake.NewSimpleClientset(webhookConfiguration(), replica("a", document), deploymentOf(stockPod(fission.Timer)), stockPod(fission.Timer))
	admitAs(client, func(pod *corev1.Pod) error {
		if pod.Labels[injection.OptOutLabel] == "false" {
			return nil
		}
		return apierrors.NewInternalError(errors.New(`failed calling webhook "inject.nswatcher.fission.io"`))
	})
	r := rollerOf(t, client)
	require.Error(t, r.sync(t.Context()))

	require.Len(t, rolled(t, client), 1)

	deployment, err := client.AppsV1().Deployments("faas").Get(t.Context(), fission.Timer.Name, metav1.GetOptions{})
	require.NoError(t, err)
	assert.False(t, r.refusals.skipsSidecar(injection.PodOf(&deployment.Spec.Template)), "a pod of the roll")
	assert.True(t, r.refusals.skipsSidecar(stockPod(fission.Timer)), "a pod of the old ReplicaSet")

	_, err = client.CoreV1().Pods("faas").Update(t.Context(), injectedPod(t, fission.Timer, document), metav1.UpdateOptions{})
	require.NoError(t, err)
	require.NoError(t, r.sync(t.Context()))
	assert.False(t, r.refusals.skipsSidecar(stockPod(fission.Timer)), "any pod, once the roll is done")
}

func TestAStoragePodThatHoldsItsArchivesIsNeverReplaced(t *testing.T) {
	pod := injectedPod(t, fission.Storage, "image: older")
	pod.Status.Phase = corev1.PodRunning
	client := fake.NewSimpleClientset(webhookConfiguration(), replica("a", document), deploymentOf(stockPod(fission.Storage)), pod)
	assert.Empty(t, rolled(t, client))

	r, recorder := rollerOf(t, client), record.NewFakeRecorder(10)
	r.warnings.Reporter.Recorder = recorder
	require.NoError(t, r.sync(t.Context()))
	require.Len(t, recorder.Events, 1)
	assert.Contains(t, <-recorder.Events, "Warning "+reasons.ArchivesNotPersistent)

	require.NoError(t, uninstaller(t, client, "tenant").eject(t.Context()))
	assert.False(t, slices.ContainsFunc(client.Actions(), func(action clienttesting.Action) bool { return action.GetVerb() == "patch" }))
}
