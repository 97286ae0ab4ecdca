package controlplane

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"nswatcher/integration/lab"
)

// Fission's watch triggers start their watches like this. It depends on a setting of the lab's etcd.
func TestTheLabStartsAWatchOfAKindThatIsNotChanging(t *testing.T) {
	lab.Parallel(t)
	ns := lab.NewNamespace(t)
	templates := lab.Kube.CoreV1().PodTemplates(ns.Name)
	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "any", Image: "any"}}}}
	_, err := templates.Create(t.Context(), &corev1.PodTemplate{ObjectMeta: ns.Meta(""), Template: template}, metav1.CreateOptions{})
	require.NoError(t, err)
	ns.Annotate("lab.local/moves", "etcd's revision on")

	events, err := templates.Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer events.Stop()
	first := <-events.ResultChan()
	require.Equal(t, watch.Added, first.Type, "%v", first.Object)
}
