package injector

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/injection"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
	"nswatcher/queue"
)

// standbyShapeAnnotation on the standbys' Deployment holds the hash from injection.Config.Standby.
const standbyShapeAnnotation = names.AnnotationPrefix + "standby-shape"

// standbyKeeper derives the standbys' Deployment from the executor's, so that it follows Fission's upgrades.
// Its owner is a Role that the chart renders only while standbys are enabled, so disabling them deletes it.
type standbyKeeper struct {
	*injector
	isLeader func() bool
	job      queue.Job
}

func (k *standbyKeeper) Register() {
	k.job = queue.NewJob("standbys")
	k.live.Follow(func(settings.Settings) { k.job.Wake() })
}

func (k *standbyKeeper) Run(ctx context.Context) {
	deployments := mirror.New(mirror.Select(k.client.AppsV1().RESTClient(), "deployments", k.namespace, "", ""), &appsv1.Deployment{}, nil)
	wakeOn(ctx, k.job, deployments)
	deployments.AwaitSync(ctx)
	k.job.Run(ctx, time.Minute, func(ctx context.Context) error {
		if config := k.currentConfig(); k.isLeader() && config.Settings.Standbys.Replicas > 0 {
			return syncStandbys(ctx, k.client, config, deployments.All())
		}
		return nil
	})
}

func syncStandbys(ctx context.Context, client kubernetes.Interface, config injection.Config, deployments []*appsv1.Deployment) error {
	executor := slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool {
		component, container := injection.FissionContainerOf(injection.PodOf(&d.Spec.Template))
		return container != nil && component == fission.Executor
	})
	var present *appsv1.Deployment
	if position := slices.IndexFunc(deployments, func(d *appsv1.Deployment) bool { return d.Name == names.Standbys }); position >= 0 {
		present = deployments[position]
	}
	var template *corev1.PodTemplateSpec
	var shape string
	if executor >= 0 {
		var err error
		if template, shape, err = config.Standby(&deployments[executor].Spec.Template); err != nil {
			return err
		}
	}

	replicas := config.Settings.Standbys.Replicas
	switch {
	case template == nil && present == nil:
		return nil
	case template == nil:
		if err := client.AppsV1().Deployments(present.Namespace).Delete(ctx, names.Standbys, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	case present == nil || present.Annotations[standbyShapeAnnotation] != shape:
		return applyStandbys(ctx, client, deployments[executor].Namespace, replicas, template, shape)
	case *present.Spec.Replicas != replicas:
		// Patch only the replicas. The template holds the pods' initial settings, and updating those would restart the pods.
		_, err := client.AppsV1().Deployments(present.Namespace).Patch(ctx, names.Standbys, types.MergePatchType,
			fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{FieldManager: names.Product})
		return err
	default:
		return nil
	}
}

// applyStandbys uses server-side apply, because RBAC resourceNames cannot restrict a plain create.
func applyStandbys(ctx context.Context, client kubernetes.Interface, fissionNamespace string, replicas int32, template *corev1.PodTemplateSpec, shape string) error {
	owner, err := client.RbacV1().Roles(fissionNamespace).Get(ctx, names.Standbys, metav1.GetOptions{})
	if err != nil {
		return err
	}
	body, err := json.Marshal(appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{
			Namespace: fissionNamespace, Name: names.Standbys, Labels: names.StandbyLabels(), Annotations: map[string]string{standbyShapeAnnotation: shape},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role", Name: owner.Name, UID: owner.UID}},
		},
		Spec: appsv1.DeploymentSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: names.StandbyLabels()}, Template: *template,
			// An old pod stops only once a new one can take over.
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge: new(intstr.FromInt32(1)), MaxUnavailable: new(intstr.FromInt32(0)),
			}},
		},
	})
	if err != nil {
		return err
	}
	_, err = client.AppsV1().Deployments(fissionNamespace).Patch(ctx, names.Standbys, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: names.Product, Force: new(true)})
	return err
}
