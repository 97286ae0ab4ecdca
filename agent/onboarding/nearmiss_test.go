package onboarding

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func TestNearMiss(t *testing.T) {
	const key = "fission.io/managed"
	for _, test := range []struct {
		meta metav1.ObjectMeta
		want string
	}{
		{metav1.ObjectMeta{}, ""},
		{metav1.ObjectMeta{Labels: labels.Set{key: "false"}}, ""},
		{metav1.ObjectMeta{Labels: labels.Set{key: "true", "tier": "silver"}}, ""},
		{metav1.ObjectMeta{Labels: labels.Set{key: "True"}}, `label fission.io/managed="True"`},
		{metav1.ObjectMeta{Labels: labels.Set{key: "yes"}}, `label fission.io/managed="yes"`},
		{metav1.ObjectMeta{Labels: labels.Set{key: ""}}, `label fission.io/managed=""`},
		{metav1.ObjectMeta{Labels: labels.Set{key: "true", "tier": "Gold"}}, `label tier="Gold"`},
		{metav1.ObjectMeta{Labels: labels.Set{"fission.io/Managed": "true"}}, "label fission.io/Managed"},
		{metav1.ObjectMeta{Annotations: labels.Set{key: "true"}}, "annotation fission.io/managed"},
	} {
		assert.Equal(t, test.want, nearMiss(labels.Set{key: "true", "tier": "gold"}, &corev1.Namespace{ObjectMeta: test.meta}))
	}
}
