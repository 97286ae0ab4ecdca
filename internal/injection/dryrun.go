package injection

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// Refusal is the API server's answer to an injected pod that it would not create.
type Refusal struct {
	// Cause is the API server's own message.
	Cause string
	// StockToo is true if the pod is also refused without the sidecar.
	StockToo bool
}

// DryRun asks the API server whether it would admit the injected pod, and returns nil if so. stock is the same pod without the sidecar.
// An error means that the request failed before it reached admission.
func DryRun(ctx context.Context, pods clientcorev1.PodInterface, workload string, injected, stock *corev1.Pod) (*Refusal, error) {
	cause, err := submit(ctx, pods, workload, injected)
	if err != nil || cause == "" {
		return nil, err
	}
	stockCause, err := submit(ctx, pods, workload, stock)
	return &Refusal{Cause: cause, StockToo: stockCause != ""}, err
}

func submit(ctx context.Context, pods clientcorev1.PodInterface, workload string, pod *corev1.Pod) (cause string, _ error) {
	pod = pod.DeepCopy()
	// A fixed name keeps the message the same from one attempt to the next.
	pod.Name, pod.GenerateName, pod.Namespace = workload+"-dry-run", "", ""
	_, err := pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if isRefusal(err) {
		return strings.TrimPrefix(err.Error(), fmt.Sprintf("pods %q is forbidden: ", pod.Name)), nil
	}
	return "", err
}

// isRefusal distinguishes a denial by admission from an authorization error or an API server failure.
func isRefusal(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return false
	}
	message := status.ErrStatus.Message
	return strings.Contains(message, "webhook \"") || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		(apierrors.IsForbidden(err) && !strings.Contains(message, `cannot create resource "pods"`))
}
