package template

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/fission"
)

// PoolName names the Deployment of an Environment's pool.
func PoolName(environment *fission.Environment) string {
	return nameOf(fission.PoolExecutor, environment, 18)
}

// Pool returns the Deployment of the pods that wait for a function.
func (s Settings) Pool(environment *fission.Environment) (*appsv1.Deployment, error) {
	pod, err := s.runtimePod(environment, corev1.Container{
		Resources: *environment.Spec.Resources.DeepCopy(),
		Ports:     []corev1.ContainerPort{{Name: "http-fetcher", ContainerPort: fission.FetcherPort}, {Name: "http-env", ContainerPort: fission.RuntimePort}},
	}, graceOf(environment, usualGraceSeconds))
	if err != nil {
		return nil, err
	}
	selector := labels.Merge(environmentLabels(environment), labels.Set{fission.ExecutorTypeLabel: fission.PoolExecutor, fission.PooledLabel: "true"})
	all, annotations := labels.Merge(inherited(environment.Labels), selector), inherited(environment.Annotations)
	pool := &appsv1.Deployment{
		ObjectMeta: s.metadata(fission.Environments.Name, environment, PoolName(environment), all, annotations),
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{Spec: pod, ObjectMeta: metav1.ObjectMeta{Labels: all, Annotations: labels.Merge(annotations, labels.Set{
				EnvironmentAnnotation: EnvironmentDigest(environment), RuntimeAnnotation: pod.Containers[0].Name,
			})}},
			RevisionHistoryLimit: new(int32(0)),
		},
	}
	pool.Annotations[SpecAnnotation] = Digest(pool.Spec)
	pool.Spec.Replicas = new(environment.Spec.PoolReplicas())
	return pool, nil
}
