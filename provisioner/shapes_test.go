package provisioner

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhatOpenShiftAddsKeepsNoServiceAccount(t *testing.T) {
	const secret = "fission-fetcher-dockercfg-x7k2p" //nolint:gosec // It is a name.
	account := &corev1.ServiceAccount{
		ObjectMeta:       metav1.ObjectMeta{Name: "fission-fetcher", Annotations: map[string]string{openShiftAnnotation: secret}},
		ImagePullSecrets: []corev1.LocalObjectReference{{Name: secret}},
	}
	assert.False(t, accountShape{}.release(account.DeepCopy(), false))

	account.ImagePullSecrets = append(account.ImagePullSecrets, corev1.LocalObjectReference{Name: "the-teams-own"})
	assert.True(t, accountShape{}.release(account, false))
}
