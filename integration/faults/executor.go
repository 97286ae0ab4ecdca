package faults

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
)

// withColdStarts returns only when the static functions have new pods, which a new executor of Fission's gives each of
// them. Until then the fault has not had its whole effect. Managed functions must keep their pods.
func (s *Scene) withColdStarts(t *testing.T, fault func()) {
	t.Helper()
	before := make([]map[string]lab.PodState, len(s.Static))
	for i, function := range s.Static {
		before[i] = podsOf(t, lab.StaticNamespace, function)
	}
	managed := s.managedPods(t)
	fault()
	for i, function := range s.Static {
		awaitNewPod(t, lab.StaticNamespace, function, before[i])
	}
	assert.Equal(t, managed, s.managedPods(t), "the managed functions' pods")
}

func (s *Scene) managedPods(t *testing.T) (pods []map[string]lab.PodState) {
	t.Helper()
	for _, function := range s.Managed {
		pods = append(pods, podsOf(t, strings.Split(function.Path, "/")[1], function))
	}
	return pods
}

func (s *Scene) functions() []lab.Endpoint { return slices.Concat(s.Managed, s.Static) }

func executorDeleted(t *testing.T, s *Scene) {
	s.strike(t)
	s.withColdStarts(t, func() { replace(t, "executor", "delete", "pods", "-l", "svc=executor", "--wait=false") })
}

func executorRolled(t *testing.T, s *Scene) {
	s.strike(t)
	s.withColdStarts(t, func() { replace(t, "executor", "rollout", "restart", "deployment/executor") })
}

func executorCrashes(t *testing.T, s *Scene) {
	s.strike(t)
	s.withColdStarts(t, func() { Crash(t, "executor", "executor") })
}

func executorSidecarKilled(t *testing.T, s *Scene) {
	static := podsOf(t, lab.StaticNamespace, s.Static[0])
	pools := lab.Run(t, "kubectl", "-n", s.Tenant.Name, "get", "deployments", "-o", "jsonpath={.items[*].metadata.uid}")
	s.strike(t)
	managed := s.managedPods(t)
	Crash(t, "executor", lab.Sidecar)
	s.Tenant.Serve(lab.Function{Code: "a cold start by the new sidecar"})
	assert.Equal(t, managed, s.managedPods(t), "the managed function's pod")
	assert.Equal(t, static, podsOf(t, lab.StaticNamespace, s.Static[0]), "the static function's pod")
	assert.Contains(t, lab.Run(t, "kubectl", "-n", s.Tenant.Name, "get", "deployments", "-o", "jsonpath={.items[*].metadata.uid}"), pools, "the pool is kept")
}

func executorImageMissing(t *testing.T, s *Scene) {
	old := lab.ComponentPod(t, "executor")
	s.strike(t)
	lab.Kubectl(t, "set", "image", "deployment/executor", "executor=lab.local/absent:1")
	stuck := awaitSuccessor(t, old, "has an address", func(pod *corev1.Pod) bool { return pod.Status.PodIP != "" })
	s.keepCalling(t, 5*time.Second)
	lab.Kubectl(t, "set", "image", "deployment/executor", "executor="+old.Spec.Containers[0].Image)
	awaitGone(t, stuck)
	assert.Equal(t, old.UID, lab.ComponentPod(t, "executor").UID)
}

// keepCalling lets a fault last for as many calls as are made in the period.
func (s *Scene) keepCalling(t *testing.T, period time.Duration) {
	t.Helper()
	awaitAnswers(t, int(period/s.interval), s.static)
}

// executorKilledInUse kills the sidecar and the host together, so that both recover on an equally busy node.
func executorKilledInUse(t *testing.T, s *Scene) {
	s.Managed, s.Static = slices.Clone(s.Managed), slices.Clone(s.Static)
	for len(s.Managed) < s.Tenants {
		s.Managed = append(s.Managed, lab.Managed(t).Deploy(OnePod))
	}
	for len(s.Static) < s.StaticFunctions {
		s.Static = append(s.Static, lab.Static(t).Deploy(OnePod)) // Each handle has a pool of its own.
	}
	for _, function := range s.functions() {
		lab.WaitServed(t, function.Path, function.Code)
	}
	lab.Eventually(t, "each pool to be full again", func() error {
		pools, err := lab.Kube.AppsV1().Deployments("").List(t.Context(), metav1.ListOptions{LabelSelector: "executorType=poolmgr"})
		if err == nil && slices.ContainsFunc(pools.Items, func(d appsv1.Deployment) bool { return d.Status.ReadyReplicas < *d.Spec.Replicas }) {
			return errors.New("one is not")
		}
		return err
	})

	containers := []string{"executor"}
	if s.Tenant != nil {
		containers = append(containers, lab.Sidecar)
	}
	s.strike(t)
	s.withColdStarts(t, func() { Crash(t, "executor", containers...) })
}
