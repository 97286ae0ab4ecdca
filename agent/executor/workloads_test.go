package executor

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
)

const asDeployment = `,"idletimeout":30,"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"newdeploy","MaxScale":3}}`

func (w *world) replicas() int32 { return *w.deployment(fission.DeploymentExecutor).Spec.Replicas }

func TestAFunctionScalesToZeroAndBack(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(asDeployment)
		require.EqualValues(t, 1, w.replicas(), "a new function is warm")
		pod, _ := w.addPod(fission.DeploymentExecutor)
		r := w.addRouter()
		long := r.begin()
		address := w.deployment(fission.DeploymentExecutor).Name + "." + home
		require.Equal(t, address, r.begin().end())
		pass(time.Minute)
		require.EqualValues(t, 1, w.replicas(), "a call is running")
		long.end()
		pass(32 * time.Second)
		require.EqualValues(t, 0, w.replicas())

		c := r.begin()
		w.remove("pods", pod)
		require.EqualValues(t, 1, w.replicas())
		c.leave()
		c = r.begin()
		require.True(t, c.isWaiting())
		w.addPod(fission.DeploymentExecutor)
		assert.Equal(t, address, c.end())
		assert.Empty(t, w.reasons())
	})
}

func TestACallJustBeforeTheIdleTimeoutHoldsUpNoOther(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		r := w.addRouter()
		pass(slots.Heartbeat / 2)
		w.addFunction(asDeployment)
		w.addPod(fission.DeploymentExecutor)
		r.begin().end()
		w.patch("functions", "hello", `{"spec":{"idletimeout":3600}}`)
		pass(time.Minute)
		// The router reports this call only with its next heartbeat, so the executor takes the function to be idle.
		r.begin()
		w.patch("functions", "hello", `{"spec":{"idletimeout":30}}`)
		assert.False(t, r.begin().isWaiting())
		assert.EqualValues(t, 1, w.replicas())
	})
}

func TestAFunctionIsNotScaledBelowItsMinimum(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(`,"idletimeout":30,"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"newdeploy","MinScale":2,"MaxScale":5}}`)
		require.EqualValues(t, 2, w.replicas())
		w.addPod(fission.DeploymentExecutor)
		w.patch("deployments", w.deployment(fission.DeploymentExecutor).Name, `{"spec":{"replicas":5}}`)
		require.EqualValues(t, 5, w.replicas(), "the autoscaler's choice stands")
		pass(time.Minute)
		assert.EqualValues(t, 2, w.replicas())
		assert.False(t, w.addRouter().begin().isWaiting())
	})
}

func TestAFunctionWhosePodNeverGetsReadyIsScaledDown(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(asDeployment)
		pass(170 * time.Second)
		require.EqualValues(t, 1, w.replicas())
		pass(20 * time.Second)
		assert.EqualValues(t, 0, w.replicas())
	})
}

func TestAReplicaThatHasLostItsCodeIsDeleted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(asDeployment)
		pod, _ := w.addPod(fission.DeploymentExecutor, func(pod *corev1.Pod) {
			pod.Status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: metav1.Now()}
		})
		assert.False(t, w.hasPod(pod))
		assert.Equal(t, []string{reasons.RuntimeExited}, w.reasons())
	})
}

func TestAFunctionThatChangesItsExecutorTypeLeavesNothingBehind(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction("")
		r := w.addRouter()
		pod, _ := w.warm(r)
		w.patch("functions", "hello", `{"spec":{"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":"newdeploy"}}}}`)
		assert.False(t, w.hasPod(pod))
		w.addPod(fission.DeploymentExecutor)
		assert.Contains(t, r.begin().end(), "newdeploy-hello")

		w.patch("functions", "hello", `{"spec":{"InvokeStrategy":null}}`)
		w.warm(r)
		assert.Len(t, stored[appsv1.Deployment](w, "deployments"), 1)
		assert.Empty(t, stored[metav1.PartialObjectMetadata](w, "services"))
		assert.Empty(t, stored[metav1.PartialObjectMetadata](w, "horizontalpodautoscalers"))
	})
}

func TestOnlyNewCodeRollsAFunctionsPods(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.addFunction(asDeployment)
		before := w.deployment(fission.DeploymentExecutor)
		w.patch("functions", "hello", `{"metadata":{"labels":{"a":"b"}}}`)
		labelled := w.deployment(fission.DeploymentExecutor)
		assert.Equal(t, "b", labelled.Labels["a"])
		assert.Equal(t, before.Spec, labelled.Spec)
		w.patch("packages", "code", `{"spec":{"deployment":{"literal":"dHdv"}}}`)
		assert.NotEqual(t, before.Spec.Template.Annotations, w.deployment(fission.DeploymentExecutor).Spec.Template.Annotations)
		assert.Empty(t, w.reasons())
	})
}

func TestAnObjectThatIsChangedOrDeletedIsRepaired(t *testing.T) {
	for name, c := range map[string]struct{ resource, patch string }{
		"deleted Deployment":    {resource: "deployments"},
		"deleted Service":       {resource: "services"},
		"deleted autoscaler":    {resource: "horizontalpodautoscalers"},
		"edited Deployment":     {"deployments", `{"spec":{"template":{"spec":{"serviceAccountName":"other"}}}}`},
		"edited Service":        {"services", `{"spec":{"selector":{"a":"b"}}}`},
		"edited autoscaler":     {"horizontalpodautoscalers", `{"spec":{"maxReplicas":99}}`},
		"unlabelled Deployment": {"deployments", `{"metadata":{"labels":null}}`},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				type essentials struct {
					Metadata struct{ Labels map[string]string }
					Spec     json.RawMessage
				}
				w.addFunction(asDeployment)
				name := w.deployment(fission.DeploymentExecutor).Name
				before := stored[essentials](w, c.resource)[name]
				if c.patch == "" {
					w.remove(c.resource, name)
				} else {
					w.patch(c.resource, name, c.patch)
				}
				pass(repairPause)
				assert.Equal(t, before, stored[essentials](w, c.resource)[name])
				assert.Equal(t, []string{reasons.Repaired}, w.reasons())
			})
		})
	}
}

func TestARestartByKubectlIsNotUndone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.api.takeWrites()
		w.patch("deployments", w.deployment(fission.PoolExecutor).Name, `{"spec":{"template":{"metadata":{"annotations":{"kubectl.kubernetes.io/restartedAt":"today"}}}}}`)
		w.leader.Namespaces.Resync()
		pass(time.Minute)
		assert.Empty(t, w.api.takeWrites())
	})
}

func TestOnlyAnExecutorsObjectsArePruned(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.create("deployments", "fissions-pool", `{"metadata":{"labels":{"executorType":"poolmgr"},"annotations":{"executorInstanceId":"abc"}}}`)
		w.create("deployments", "users-own", `{"metadata":{"labels":{"executorType":"poolmgr"}}}`)
		w.remove("environments", "python")
		assert.Equal(t, []string{"users-own"}, slices.Collect(maps.Keys(stored[appsv1.Deployment](w, "deployments"))))
	})
}

func TestAnObjectThatNoExecutorMadeIsLeftAlone(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		name := "newdeploy-hello-team-hello-uid"
		w.create("services", name, `{"spec":{"type":"NodePort"}}`)
		w.addFunction(asDeployment)
		assert.Equal(t, reasons.ObjectConflict, w.addRouter().begin().refusal().Reason)
		assert.Equal(t, corev1.ServiceTypeNodePort, stored[corev1.Service](w, "services")[name].Spec.Type)
	})
}
