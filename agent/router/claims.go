package router

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/mirror"
	"nswatcher/routerbridge/routes"
)

// claimStore keeps each namespace's routes.Claims in a ConfigMap.
type claimStore struct {
	fissionNamespace string
	configMaps       clientcorev1.ConfigMapInterface
	cache            *mirror.Mirror[*corev1.ConfigMap]
}

func watchClaims(d Dependencies) claimStore {
	source := mirror.Select(d.Client.CoreV1().RESTClient(), "configmaps", d.FissionNamespace, routes.ClaimsLabel, "")
	s := claimStore{fissionNamespace: d.FissionNamespace, configMaps: d.Client.CoreV1().ConfigMaps(d.FissionNamespace), cache: mirror.New(source, &corev1.ConfigMap{}, nil)}
	s.cache.OnChange(func(before, after *corev1.ConfigMap) { d.Queue.Add(cmp.Or(after, before).Labels[routes.ClaimsLabel]) })
	d.Tasks.Watch(s.cache)
	return s
}

func (s claimStore) of(namespace string) routes.Claims {
	if stored, found := s.cache.Get(s.fissionNamespace, routes.ClaimsName(namespace)); found {
		return routes.ReadClaims(stored.Data)
	}
	return nil
}

func (s claimStore) store(ctx context.Context, namespace string, claims routes.Claims) (err error) {
	wanted := &corev1.ConfigMap{Data: claims.Data(), ObjectMeta: metav1.ObjectMeta{
		Name: routes.ClaimsName(namespace), Labels: map[string]string{routes.ClaimsLabel: namespace, names.ManagedByLabel: names.Product},
	}}
	switch stored, found := s.cache.Get(s.fissionNamespace, wanted.Name); {
	case !found && len(claims) > 0:
		_, err = s.configMaps.Create(ctx, wanted, metav1.CreateOptions{})
	case found && len(claims) == 0:
		err = s.configMaps.Delete(ctx, wanted.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &stored.ResourceVersion}})
	case found && !maps.Equal(stored.Data, wanted.Data):
		wanted.ResourceVersion = stored.ResourceVersion
		_, err = s.configMaps.Update(ctx, wanted, metav1.UpdateOptions{})
	}
	if err == nil || isStale(err) {
		return nil
	}
	return fmt.Errorf("storing since when the triggers of namespace %s have had their routes: %w", namespace, err)
}

// isStale is true for a write that was made from an outdated cache. The watch event that follows causes another reconcile.
func isStale(err error) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err)
}
