package onboarding

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"nswatcher/agent/executor"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/mirror"
)

// listOnly is a source that answers with one list, and then with a watch that reports nothing.
type listOnly struct{ list runtime.Object }

func (l listOnly) List(metav1.ListOptions) (runtime.Object, error) { return l.list, nil }
func (listOnly) Watch(metav1.ListOptions) (watch.Interface, error) { return watch.NewFake(), nil }
func (listOnly) IsWatchListSemanticsUnSupported() bool             { return true }

func TestABrokenWorkloadBlocksReadyOnlyIfNoOtherCanAnswer(t *testing.T) {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "a", Name: name} }
	pod := func(name string, state corev1.ContainerState) corev1.Pod {
		return corev1.Pod{ObjectMeta: named(name), Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: state}}}}
	}
	typo := pod("typo", corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}})
	running := pod("running", corev1.ContainerState{Running: &corev1.ContainerStateRunning{}})
	ending := *running.DeepCopy()
	ending.DeletionTimestamp = new(metav1.Now())
	asleep := appsv1.Deployment{ObjectMeta: named("asleep"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(0))}}
	refused := appsv1.Deployment{ObjectMeta: named("refused"), Status: appsv1.DeploymentStatus{
		Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: corev1.ConditionTrue}},
	}}
	for name, test := range map[string]struct {
		pods        []corev1.Pod
		deployments []appsv1.Deployment
		reason      string
		blocks      bool
	}{
		"only a typo":                    {[]corev1.Pod{typo, ending}, nil, reasons.ImageNotPulled, true},
		"only a full quota":              {nil, []appsv1.Deployment{refused}, reasons.PodsRefused, true},
		"a typo beside a sleeper":        {[]corev1.Pod{typo}, []appsv1.Deployment{asleep}, reasons.ImageNotPulled, false},
		"a full quota beside a warm pod": {[]corev1.Pod{running}, []appsv1.Deployment{refused}, reasons.PodsRefused, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := workloads{Watches: executor.Watches{
				Deployments: mirror.New(listOnly{(&appsv1.DeploymentList{Items: test.deployments}).DeepCopy()}, &appsv1.Deployment{}, nil),
				Pods:        mirror.New(listOnly{(&corev1.PodList{Items: test.pods}).DeepCopy()}, &corev1.Pod{}, executor.TrimPod),
			}}
			go w.Deployments.Run(t.Context())
			go w.Pods.Run(t.Context())
			require.True(t, mirror.AwaitSync(t.Context(), w.Deployments, w.Pods))

			conditions, somePodsWork := w.conditions(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "a"}})
			require.Len(t, conditions, 1)
			assert.Equal(t, corev1.ConditionFalse, conditions[0].Status)
			assert.Equal(t, test.reason, conditions[0].Reason)
			_, blocked := condition.Blocker(append(conditions, condition.ForRecord(condition.Record{SomePodsWork: somePodsWork})))
			assert.Equal(t, test.blocks, blocked)
		})
	}
}
