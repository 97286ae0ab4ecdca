package builds

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

// The labels by which a builder's objects name their Environment.
const (
	environmentLabel = "envName"
	versionLabel     = "envResourceVersion"
)

func (k *Keeper) hasBuilder(namespace string) bool {
	return slices.ContainsFunc(k.Environments.In(namespace), func(e *fission.Environment) bool { return e.Spec.HasBuilder() })
}

// removeIdleBuilders acts once after each stop of the shard, which creates the builders again when it next starts.
func (k *Keeper) removeIdleBuilders(ctx context.Context, namespace string, isShardRunning bool) error {
	if isShardRunning {
		k.mayHaveBuilders.Store(namespace, true)
		return nil
	}
	if may, isKnown := k.mayHaveBuilders.Load(namespace); may == false || (!isKnown && !k.hasBuilder(namespace)) {
		return nil
	}
	switch err := k.removeBuilders(ctx, namespace); {
	case apierrors.IsForbidden(err):
		k.Queue.AddAfter(namespace, bindingPause)
	case err != nil:
		return fmt.Errorf("removing idle builders: %w", err)
	default:
		k.mayHaveBuilders.Store(namespace, false)
	}
	return nil
}

// removeBuilders keeps the Service of a current builder, because DNS caches would outlast its address.
func (k *Keeper) removeBuilders(ctx context.Context, namespace string) error {
	ofBuilders := metav1.ListOptions{LabelSelector: fission.BuilderSelector}
	deployments, services := k.Client.AppsV1().Deployments(namespace), k.Client.CoreV1().Services(namespace)
	builders, err := deployments.List(ctx, ofBuilders)
	if err != nil {
		return err
	}
	for _, builder := range builders.Items {
		if err := deployments.Delete(ctx, builder.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	addresses, err := services.List(ctx, ofBuilders)
	if err != nil {
		return err
	}
	for _, service := range addresses.Items {
		if environment, found := k.Environments.Get(namespace, service.Labels[environmentLabel]); found && environment.ResourceVersion == service.Labels[versionLabel] {
			continue
		}
		if err := services.Delete(ctx, service.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}
