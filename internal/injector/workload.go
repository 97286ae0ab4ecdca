package injector

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
)

const rolledAnnotation = injection.RolledAnnotation

// workload is a Fission Deployment or DaemonSet, reduced to the fields that both have.
type workload struct {
	kind              string
	component         fission.Component
	pods              []*corev1.Pod
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Template corev1.PodTemplateSpec `json:"template"`
	} `json:"spec"`
}

func (w *workload) String() string { return w.kind + "/" + w.Name }

func (w *workload) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: w.kind, Namespace: w.Namespace, Name: w.Name, UID: w.UID}
}

// listWorkloads finds Fission's workloads, each with its pods that have not ended.
func listWorkloads(ctx context.Context, client kubernetes.Interface, namespace string) ([]*workload, error) {
	options := metav1.ListOptions{LabelSelector: fission.SvcLabel}
	deployments, err := client.AppsV1().Deployments(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	daemonSets, err := client.AppsV1().DaemonSets(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}
	pods, err := client.CoreV1().Pods(namespace).List(ctx, options)
	if err != nil {
		return nil, err
	}

	var workloads []*workload
	add := func(kind string, meta metav1.ObjectMeta, template corev1.PodTemplateSpec) {
		component, container := injection.FissionContainerOf(injection.PodOf(&template))
		if container == nil {
			return
		}
		w := &workload{kind: kind, component: component, ObjectMeta: meta}
		w.Spec.Template = template
		for i := range pods.Items {
			pod := &pods.Items[i]
			if owner, _ := injection.FissionContainerOf(pod); owner == component && !fission.HasEnded(pod) {
				w.pods = append(w.pods, pod)
			}
		}
		workloads = append(workloads, w)
	}
	for _, d := range deployments.Items {
		add("Deployment", d.ObjectMeta, d.Spec.Template)
	}
	for _, d := range daemonSets.Items {
		add("DaemonSet", d.ObjectMeta, d.Spec.Template)
	}
	return workloads, nil
}

// roll starts a rollout by writing stamp to an annotation of the pod template, along with any change that edit makes.
// It fails with a conflict if the workload has changed since it was read, so two replicas cannot both roll it.
func (w *workload) roll(ctx context.Context, client kubernetes.Interface, stamp string, edit func(*workload)) error {
	was := workload{ObjectMeta: *w.DeepCopy(), Spec: w.Spec}
	was.ResourceVersion = ""
	before, err := json.Marshal(was)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&w.Spec.Template.ObjectMeta, rolledAnnotation, stamp)
	edit(w)
	after, err := json.Marshal(w)
	if err != nil {
		return err
	}
	patch, err := strategicpatch.CreateTwoWayMergePatch(before, after, appsv1.Deployment{})
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: names.Product}
	if w.kind == "DaemonSet" {
		_, err = client.AppsV1().DaemonSets(w.Namespace).Patch(ctx, w.Name, types.StrategicMergePatchType, patch, options)
	} else {
		_, err = client.AppsV1().Deployments(w.Namespace).Patch(ctx, w.Name, types.StrategicMergePatchType, patch, options)
	}
	if err != nil {
		return fmt.Errorf("rolling %s: %w", w, err)
	}
	return nil
}
