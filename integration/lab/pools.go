package lab

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// WaitPools waits until the namespace has so many ready pods in its pools.
func (n *Namespace) WaitPools(pods int) {
	n.t.Helper()
	Eventually(n.t, "the pools of "+n.Name+" to be full", func() error {
		pooled := Pods(n.t, n.Name, "executorType=poolmgr,managed=true")
		if len(pooled) != pods || slices.ContainsFunc(pooled, func(pod corev1.Pod) bool { return !IsReady(&pod) }) {
			return fmt.Errorf("they have %d pods, and should have %d ready ones", len(pooled), pods)
		}
		return nil
	})
}

// DeployCold is Deploy, and waits until the router knows the trigger. It does not call the function.
func (n *Namespace) DeployCold(f Function) Endpoint {
	n.t.Helper()
	endpoint := n.Deploy(f)
	request, err := http.NewRequestWithContext(background, http.MethodDelete, RouterURL(endpoint.Path), nil)
	require.NoError(n.t, err)
	Eventually(n.t, "the route "+endpoint.Path, func() error {
		response, err := Do(request)
		if err != nil {
			return err
		}
		return response.differs(endpoint.Path, http.StatusMethodNotAllowed, "")
	})
	return endpoint
}

// SetCode changes a function's Package and not the Function, as a GitOps tool would.
func (n *Namespace) SetCode(function, code string) {
	n.t.Helper()
	patch := fmt.Appendf(nil, `{"spec":{"deployment":{"literal":%q}}}`, base64.StdEncoding.EncodeToString([]byte(code)))
	_, err := Fission.CoreV1().Packages(n.Name).Patch(background, function, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(n.t, err)
}
