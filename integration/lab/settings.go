package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"
)

// settingsAreInForce asks each sidecar and injector among the pods whether it has read the ConfigMap's settings.
func settingsAreInForce(namespace string, pods []corev1.Pod) error {
	configMap, err := Kube.CoreV1().ConfigMaps(namespace).Get(background, "nswatcher", metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, pod := range pods {
		if err := HasSettings(&pod, configMap.Data["settings.json"]); err != nil {
			return err
		}
	}
	return nil
}

// HasSettings says why a document is not the one in force in a pod.
// It passes a pod with no sidecar or injector in it, and one of the release, which has no such endpoint.
func HasSettings(pod *corev1.Pod, document string) error {
	if SidecarOf(pod) == nil && pod.Spec.ServiceAccountName != "nswatcher-injector" {
		return nil
	}
	if pod.Status.PodIP == "" {
		return fmt.Errorf("pod %s has no address yet", pod.Name)
	}
	ctx, cancel := context.WithTimeout(background, 5*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort(pod.Status.PodIP, "8891")+"/settings", nil)
	if err != nil {
		return err
	}
	response, err := Do(request)
	switch {
	case err != nil:
		return fmt.Errorf("asking pod %s for its settings: %w", pod.Name, err)
	case response.Status == http.StatusNotFound, response.Body == fmt.Sprintf("%x\n", sha256.Sum256([]byte(document))):
		return nil
	default:
		return fmt.Errorf("pod %s has other settings: HTTP %d %q", pod.Name, response.Status, response.Body)
	}
}

// Configure lays YAML over the settings in the ConfigMap, as a Helm upgrade of live values would, until
// restore or the test's end. It returns when every pod has them. It follows Use.
func Configure(t testing.TB, values string) (restore func()) {
	t.Helper()
	configMaps := Kube.CoreV1().ConfigMaps(FissionNamespace())
	write := func(change func(document []byte) ([]byte, error)) {
		require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
			configMap, err := configMaps.Get(background, "nswatcher", metav1.GetOptions{})
			require.NoError(t, err)
			document, err := change([]byte(configMap.Data["settings.json"]))
			require.NoError(t, err)
			configMap.Data["settings.json"] = string(document)
			_, err = configMaps.Update(background, configMap, metav1.UpdateOptions{FieldManager: "helm"})
			return err
		}))
		Eventually(t, "the settings to be in force", func() error {
			return settingsAreInForce(FissionNamespace(), slices.DeleteFunc(Pods(t, FissionNamespace(), ""), func(pod corev1.Pod) bool { return !IsReady(&pod) }))
		})
	}
	patch, err := yaml.YAMLToJSON([]byte(values))
	require.NoError(t, err)
	var before []byte
	write(func(document []byte) ([]byte, error) {
		before = document
		return jsonpatch.MergePatch(document, patch)
	})
	restore = sync.OnceFunc(func() { write(func([]byte) ([]byte, error) { return before, nil }) })
	t.Cleanup(restore)
	return restore
}
