package check

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/fission"
)

func TestPreWarnsOfAStorageRolloutThatCanStall(t *testing.T) {
	const stock = "{rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}"
	for _, c := range []struct {
		strategy string
		mode     corev1.PersistentVolumeAccessMode
		want     []string
	}{
		{stock, corev1.ReadWriteOnce, []string{"storage-rollout warn"}},
		{stock, corev1.ReadWriteOncePod, []string{"storage-rollout warn"}},
		{stock, corev1.ReadWriteMany, nil},
		{"{type: Recreate}", corev1.ReadWriteOnce, nil},
		{"{rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}", corev1.ReadWriteOnce, nil},
		{"{rollingUpdate: {maxSurge: 0, maxUnavailable: 25%}}", corev1.ReadWriteOnce, nil},
	} {
		storage := deployment(fission.Storage, "bundle", "PRUNE_ENABLED=false")
		require.NoError(t, yaml.UnmarshalStrict([]byte("{strategy: "+c.strategy+", template: {spec: {volumes: [{persistentVolumeClaim: {claimName: archives}}]}}}"), &storage.Spec))
		claim := &corev1.PersistentVolumeClaim{
			ObjectMeta: metav1.ObjectMeta{Namespace: storage.Namespace, Name: "archives"},
			Spec:       corev1.PersistentVolumeClaimSpec{AccessModes: []corev1.PersistentVolumeAccessMode{c.mode}},
		}
		assert.Equal(t, c.want, troubles(t, options{pre: true}, "v1.30.0", deployment(fission.Executor, "bundle:v1.22.0"), storage, claim), "%s %s", c.strategy, c.mode)
	}
}

func TestArchivesInsideThePodFailOnlyBeforeAnInstall(t *testing.T) {
	storage := deployment(fission.Storage, "bundle")
	storage.Spec.Template.Spec.Containers[0].Args = []string{"--storageServicePort", "8000"}
	w := world{objects: installedWith(someSettings, storage)}
	requireOne(t, "^fail: .*inside its pod", reported(t, w.load(t, options{pre: true}), "storage-persistence"))
	requireOne(t, "^warn: .*inside its pod", reported(t, w.load(t, options{}), "storage-persistence"))
}
