// Package routing calls functions through the router, and compares its answers with stock Fission's.
package routing

import (
	"fmt"
	"maps"
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/require"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/integration/lab"
)

// Serve gives a namespace a function that answers with the namespace's name, in a single pod.
func Serve(ns *lab.Namespace) lab.Endpoint {
	return ns.Serve(lab.Function{Code: ns.Name, Executor: fv1.ExecutorTypeContainer})
}

// To is a trigger for the function at a path.
func To(function lab.Endpoint, path string) fv1.HTTPTriggerSpec {
	return fv1.HTTPTriggerSpec{RelativeURL: path, FunctionReference: lab.Ref(function.Name)}
}

// Patch merges JSON into a trigger's spec.
func Patch(t *testing.T, ns *lab.Namespace, trigger, spec string) {
	t.Helper()
	_, err := lab.Fission.CoreV1().HTTPTriggers(ns.Name).Patch(t.Context(), trigger, types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	require.NoError(t, err)
}

// Delete deletes a trigger.
func Delete(t *testing.T, ns *lab.Namespace, trigger string) {
	t.Helper()
	require.NoError(t, lab.Fission.CoreV1().HTTPTriggers(ns.Name).Delete(t.Context(), trigger, metav1.DeleteOptions{}))
}

// WaitIngress waits for an Ingress to have a path or, for "", to be gone.
func WaitIngress(t *testing.T, name, path string) (ingress *networkingv1.Ingress) {
	t.Helper()
	lab.Eventually(t, fmt.Sprintf("Ingress %s to have the path %q", name, path), func() (err error) {
		ingress, err = lab.Kube.NetworkingV1().Ingresses(lab.FissionNamespace()).Get(t.Context(), name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && path == "" {
			return nil
		}
		if err == nil && ingress.Spec.Rules[0].HTTP.Paths[0].Path != path {
			return fmt.Errorf("it has %q", ingress.Spec.Rules[0].HTTP.Paths[0].Path)
		}
		return err
	})
	return ingress
}

// StockLabels leaves out the label in which nswatcher records what the Ingress's trigger last asked for.
func StockLabels(ingress *networkingv1.Ingress) map[string]string {
	labels := maps.Clone(ingress.Labels)
	delete(labels, "nswatcher.fission.io/applied")
	return labels
}

// Call sends one request to the router, for a host ("" for the router's own address).
func Call(t *testing.T, method, host, path string) lab.Response {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, lab.RouterURL(path), nil)
	require.NoError(t, err)
	request.Host = host
	response, err := lab.Do(request)
	require.NoError(t, err)
	return response
}
