package faults

import (
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// The patches that turn a Deployment's injection off and on.
const (
	OptOut = `{"spec":{"template":{"metadata":{"labels":{"nswatcher.fission.io/inject":"false"}}}}}`
	OptIn  = `{"spec":{"template":{"metadata":{"labels":{"nswatcher.fission.io/inject":null}}}}}`
)

// routerHangs times the recovery from the container's restart. Once the kubelet has run the preStop hook and asked
// the container to stop, it would only wait for the grace period to end, so the row kills the container itself.
func routerHangs(t *testing.T, s *Scene) {
	pod := lab.ComponentPod(t, "router")
	router := lab.Processes(t, pod, "router")[0]
	s.strike(t)
	router.Signal(t, syscall.SIGSTOP)
	lab.Eventually(t, "the kubelet to stop the container", func() error {
		if !router.HasPending(syscall.SIGTERM) {
			return errors.New("it has sent no SIGTERM")
		}
		return nil
	})
	router.Signal(t, syscall.SIGKILL)
	awaitRestart(t, pod, "router")
	s.since = time.Now()
}

func routerCrashes(t *testing.T, s *Scene) {
	s.strike(t)
	Crash(t, "router", "router")
}

func routerSidecarKilled(t *testing.T, s *Scene) {
	s.strike(t)
	Crash(t, "router", lab.Sidecar)
}

func routerRolled(t *testing.T, s *Scene) {
	s.strike(t)
	replace(t, "router", "rollout", "restart", "deployment/router")
}

func hostIsReady(pod *corev1.Pod) bool {
	return len(pod.Status.ContainerStatuses) > 0 && statusOf(pod, "router").Ready
}

// blindRouters takes a permission that only the sidecar needs. Watches that are open go on.
func blindRouters(t *testing.T) (restore func()) {
	t.Helper()
	return lab.Revoke(t, "nswatcher-router", "namespaces", "list")
}

func newRouterIsBlind(t *testing.T, s *Scene) {
	old := lab.ComponentPod(t, "router")
	s.strike(t)
	restore := blindRouters(t)
	lab.Kubectl(t, "rollout", "restart", "deployment/router")
	awaitSuccessor(t, old, "runs", hostIsReady)
	// This is twice as long as a router without a peer takes to become Ready. A unit test waits for ten minutes.
	lab.Consistently(t, 10*time.Second, "only the old pod is Ready", func() error {
		for _, pod := range lab.Pods(t, old.Namespace, "svc=router") {
			if lab.IsReady(&pod) != (pod.UID == old.UID) {
				return fmt.Errorf("%s has the conditions %v", pod.Name, pod.Status.Conditions)
			}
		}
		return nil
	})
	restore()
	awaitGone(t, old)
}

func onlyRouterIsBlind(t *testing.T, s *Scene) {
	s.strike(t)
	restore := blindRouters(t)
	replace(t, "router", "delete", "pods", "-l", "svc=router", "--wait=false")
	awaitAnswers(t, 5, s.static)
	require.NoError(t, lab.Answers(s.Managed[0].Path, http.StatusServiceUnavailable, ""))
	restore()
}

func routerInjectionToggled(t *testing.T, s *Scene) {
	s.strike(t)
	replace(t, "router", "patch", "deployment/router", "-p", OptOut)
	require.Empty(t, lab.ComponentPod(t, "router").Spec.InitContainers)
	replace(t, "router", "patch", "deployment/router", "-p", OptIn)
}

func namespaceDeletedUnseen(t *testing.T, s *Scene) {
	ingressOf := func(ns *lab.Namespace, function string) (get func() error) {
		name := ns.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: "/" + ns.Name + "/web", CreateIngress: true, FunctionReference: lab.Ref(function)}).Name
		get = func() error {
			_, err := lab.Kube.NetworkingV1().Ingresses(lab.FissionNamespace()).Get(t.Context(), name, metav1.GetOptions{})
			return err
		}
		lab.Eventually(t, "the Ingress of "+ns.Name, get)
		return get
	}
	doomed := lab.Managed(t)
	orphan := ingressOf(doomed, doomed.Function(lab.Function{Environment: "none"}).Name)
	kept := ingressOf(s.Tenant, s.Managed[0].Name)

	old := lab.ComponentPod(t, "router")
	s.strike(t)
	lab.Kubectl(t, "scale", "deployment/router", "--replicas=0")
	awaitGone(t, old)
	doomed.Delete()
	require.NoError(t, orphan())
	assert.Contains(t, s.Tenant.WaitCondition(lab.Ready, corev1.ConditionUnknown, "SidecarSilent").Message, "Lease of router")
	lab.Kubectl(t, "scale", "deployment/router", "--replicas=1")
	lab.Eventually(t, "the Ingress to be removed", func() error {
		if err := orphan(); !apierrors.IsNotFound(err) {
			return errors.Join(errors.New("it is still there"), err)
		}
		return nil
	})
	require.NoError(t, kept())
	s.Tenant.WaitReady()
}
