package bench

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// idleTeams counts what teams hold whose pools have gone to zero, and times a first call beside a pod's start.
func idleTeams(t *testing.T, r *result) {
	const teams = 200
	pods, processes := r.series("pods of idle teams", ""), r.series("processes of idle teams", "")
	firstCall, podStart := r.series("first call", "ms"), r.series("a pod's start", "ms")
	on(t, "nswatcher", withNswatcher, func(t *testing.T) {
		lab.Configure(t, "pools: {idleAfter: 1s}")
		names, functions := createNamespaces(t, teams), map[string]lab.Endpoint{}
		nswatcher.watch(t).onboard(names...)
		for batch := range slices.Chunk(names, 10) {
			for _, name := range batch {
				ns := lab.Abandoned(t, name)
				functions[name] = ns.Deploy(lab.Function{Environment: ns.Environment("runtime", lab.WithBuilder, func(e *fv1.Environment) { e.Spec.Poolsize = 3 }).Name})
			}
			awaitNoPods(t)
		}
		pods.add(float64(len(lab.Pods(t, "", "executorType")) + len(lab.Pods(t, "", "owner=buildermgr"))))
		count := 0
		for _, name := range names {
			count += len(lab.FissionProcesses(name))
		}
		processes.add(float64(count))

		startPod(t, names[0]) // The kubelet may still be clearing up after the pools, and this pod waits for that.
		awaitNoPods(t)
		samples := 4 * *repeats
		for i := range samples {
			name := names[i%teams]
			shiftPhase(i, samples)
			podStart.addTime(startPod(t, name))
			awaitNoPods(t)
			shiftPhase(i, samples)
			start := time.Now()
			require.NoError(t, lab.Answers(functions[name].Path, http.StatusOK, functions[name].Code))
			firstCall.addTime(time.Since(start))
			lab.Abandoned(t, name).Kubectl("delete", "functions", "--all")
			awaitNoPods(t)
		}
	})
	r.atMost(pods.Name, pods.Max, 0, "")
	r.atMost(processes.Name, processes.Max, 0, "")
	r.ratioAtMost(firstCall, podStart, 1.1)
}

func awaitNoPods(t *testing.T) {
	t.Helper()
	awaitQuiet(t)
	lab.Eventually(t, "the pods to go", func() error {
		if pods := slices.Concat(lab.Pods(t, "", "executorType"), lab.Pods(t, "", "timed")); len(pods) > 0 {
			return fmt.Errorf("there are %d", len(pods))
		}
		return nil
	})
}

// startPod times a plain Deployment with the template of the namespace's pool, until its pod is ready.
func startPod(t *testing.T, namespace string) time.Duration {
	t.Helper()
	deployments, own := lab.Kube.AppsV1().Deployments(namespace), map[string]string{"timed": "true"}
	pools, err := deployments.List(t.Context(), metav1.ListOptions{LabelSelector: "executorType=poolmgr"})
	require.NoError(t, err)
	plain := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "timed"}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: own}, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: own}, Spec: pools.Items[0].Spec.Template.Spec},
	}}
	plain.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(1))
	for i := range plain.Spec.Template.Spec.Containers {
		plain.Spec.Template.Spec.Containers[i].Lifecycle = nil
	}
	changes, err := lab.Kube.CoreV1().Pods(namespace).Watch(t.Context(), metav1.ListOptions{LabelSelector: "timed"})
	require.NoError(t, err)
	defer changes.Stop()

	start := time.Now()
	_, err = deployments.Create(t.Context(), plain, metav1.CreateOptions{})
	require.NoError(t, err)
	for change := range changes.ResultChan() {
		if pod, isPod := change.Object.(*corev1.Pod); isPod && lab.IsReady(pod) {
			break
		}
	}
	took := time.Since(start)
	require.NoError(t, deployments.Delete(t.Context(), plain.Name, metav1.DeleteOptions{}))
	return took
}
