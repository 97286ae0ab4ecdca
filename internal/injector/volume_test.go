package injector

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

// storageRollout is a rollout for stamp, whose old pod runs on node "a" with Fission's pruner on.
func storageRollout(stamp string, mode corev1.PersistentVolumeAccessMode, edit func(next *corev1.Pod)) *fake.Clientset {
	old := stockPod(fission.Storage)
	old.Spec.Volumes = []corev1.Volume{{Name: "archives", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "archives"}}}}
	old.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "archives", MountPath: "/fission"}}
	next := old.DeepCopy()
	next.Name, next.Annotations, next.Status = "next", map[string]string{rolledAnnotation: stamp}, corev1.PodStatus{Phase: corev1.PodPending}
	next.Spec.Containers[0].Env = []corev1.EnvVar{{Name: injection.PrunerEnv, Value: "false"}}
	deployment := deploymentOf(next.DeepCopy())
	deployment.Spec.Template.Annotations = map[string]string{rolledAnnotation: stamp}
	edit(next)
	old.Spec.NodeName, old.Status.Phase = "a", corev1.PodRunning
	old.OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: "old", Controller: new(true)}}
	return fake.NewSimpleClientset(webhookConfiguration(), replica("a", document), deployment, old, next,
		&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: "old"}, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(1))}},
		&corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: "faas", Name: "archives"},
			Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{mode}},
		})
}

func onNode(name string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) { pod.Spec.NodeName = name }
}

func oldReplicas(t *testing.T, client *fake.Clientset) int32 {
	t.Helper()
	set, err := client.AppsV1().ReplicaSets("faas").Get(t.Context(), "old", metav1.GetOptions{})
	require.NoError(t, err)
	return *set.Spec.Replicas
}

func TestTheOldStoragePodStopsEarlyOnlyIfItBlocksTheNewOne(t *testing.T) {
	stamp := configOf(t, document).ShapeOf(fission.Storage) + "/" + string(webhookConfiguration().UID)
	for name, c := range map[string]struct {
		mode corev1.PersistentVolumeAccessMode
		edit func(next *corev1.Pod)
		want int32
	}{
		"another node":         {corev1.ReadWriteOnce, onNode("b"), 0},
		"a volume for one pod": {corev1.ReadWriteOncePod, onNode(""), 0},
		"the same node":        {corev1.ReadWriteOnce, onNode("a"), 1},
		"no node has room":     {corev1.ReadWriteOnce, onNode(""), 1},
		"a shared volume":      {corev1.ReadWriteMany, onNode("b"), 1},
		"no volume":            {corev1.ReadWriteOncePod, func(next *corev1.Pod) { next.Spec.Volumes = nil }, 1},
		"not the newest pod":   {corev1.ReadWriteOncePod, func(next *corev1.Pod) { next.Annotations = nil }, 1},
		"mounted, and waiting for its image": {corev1.ReadWriteOnce, func(next *corev1.Pod) {
			next.Spec.NodeName = "b"
			next.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionTrue}}
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			install := storageRollout(stamp, c.mode, c.edit)
			assert.NotContains(t, rolled(t, install), "deployments/next")
			assert.Equal(t, c.want, oldReplicas(t, install), "at install")

			uninstall := storageRollout("uninstall", c.mode, c.edit)
			require.ErrorContains(t, (&injector{client: uninstall, namespace: "faas"}).restoreStock(t.Context(), "uninstall", true), "Fission's pruner on")
			assert.Equal(t, c.want, oldReplicas(t, uninstall), "at uninstall")
		})
	}
}

func TestTheOldStoragePodStopsEvenIfNoFurtherPodWouldBeAdmitted(t *testing.T) {
	config := configOf(t, document)
	client := storageRollout(config.ShapeOf(fission.Storage)+"/"+string(webhookConfiguration().UID), corev1.ReadWriteOnce, onNode("b"))
	admitAs(client, func(pod *corev1.Pod) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), pod.Name, errors.New("exceeded quota: pods"))
	})
	r := rollerOf(t, client)

	require.ErrorContains(t, r.sync(t.Context()), "exceeded quota")
	assert.Zero(t, oldReplicas(t, client))
}
