package lab

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	hasSidecar := slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool { return c.Name == Sidecar })
	if !hasSidecar && pod.Spec.ServiceAccountName != "nswatcher-injector" && pod.Labels["app.kubernetes.io/component"] != "shards" {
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
