// Package install finds an installed nswatcher in a cluster and reads its settings from the chart's ConfigMap. The check,
// status, smoke and logs commands call it to learn Fission's namespace and the label selector.
package install

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/names"
	"nswatcher/internal/settings"
)

// usualNamespace is tried for a user who may not search all namespaces.
const usualNamespace = "fission"

// ErrNotInstalled means that the whole cluster was searched, and the chart's ConfigMap was not found.
var ErrNotInstalled = errors.New("nswatcher is not installed")

// Find returns the chart's ConfigMap, which is in Fission's namespace. hint may name that namespace.
func Find(ctx context.Context, client kubernetes.Interface, hint string) (*corev1.ConfigMap, error) {
	ours := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + names.Product, FieldSelector: "metadata.name=" + names.Product}
	found, err := Search(hint, func(namespace string) ([]corev1.ConfigMap, error) {
		list, err := client.CoreV1().ConfigMaps(namespace).List(ctx, ours)
		if err != nil {
			return nil, err
		}
		return list.Items, nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0:
		return nil, ErrNotInstalled
	case len(found) > 1:
		return nil, fmt.Errorf("both %s and %s have a ConfigMap %s: name Fission's namespace with -n", found[0].Namespace, found[1].Namespace, names.Product)
	}
	return &found[0], nil
}

// SettingsInForce returns the settings document that the sidecars use: the ConfigMap's current one, or the last valid one if that is invalid.
func SettingsInForce(configMap *corev1.ConfigMap) []byte {
	if _, err := settings.Read(configMap); err != nil && configMap.Annotations[settings.LastGoodAnnotation] != "" {
		return []byte(configMap.Annotations[settings.LastGoodAnnotation])
	}
	return []byte(configMap.Data[settings.ConfigMapKey])
}

// Selector returns the labels that make a namespace managed. It reads no other setting, so it works with a chart of another version.
func Selector(configMap *corev1.ConfigMap) labels.Set {
	installed := struct {
		Selector string `json:"selector"`
	}{settings.Default().Selector}
	_ = yaml.Unmarshal(SettingsInForce(configMap), &installed) // `nswatcher check` reports a document that cannot be read.
	return settings.Settings{Selector: installed.Selector}.Labels()
}

// Explain turns an error from Find into a message for a command that needs nswatcher to be installed.
func Explain(err error) error {
	if errors.Is(err, ErrNotInstalled) {
		return fmt.Errorf("%w in this cluster: install its Helm chart, or choose another --context", err)
	}
	return fmt.Errorf("looking for nswatcher in the cluster: %w", err)
}

// Search calls list in the hinted namespace, and then in all namespaces. If that is forbidden, it tries the namespace "fission".
func Search[T any](hint string, list func(namespace string) ([]T, error)) ([]T, error) {
	if hint != "" {
		if found, _ := list(hint); len(found) > 0 {
			return found, nil
		}
	}
	found, err := list(metav1.NamespaceAll)
	if apierrors.IsForbidden(err) {
		if found, _ := list(usualNamespace); len(found) > 0 {
			return found, nil
		}
	}
	return found, err
}
