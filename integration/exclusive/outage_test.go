package exclusive

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

func TestWarmFunctionsOutliveTroubleWithTheAPIServer(t *testing.T) {
	scene := newFaultScene(t)
	// For a minute after the outage Kubernetes' controllers back off, and Fission's own containers panic if they have missed a deletion.
	lab.Dirty(t)
	warm := lab.Snapshot(t, scene.tenant.Name, lab.Warm)
	traffic := lab.Steady(t, scene.managed.Path, scene.managed.Code)

	t.Run("it answers 429", func(t *testing.T) {
		audit := lab.StartAudit(t)
		var ns *lab.Namespace
		t.Run("while throttled", func(throttled *testing.T) {
			lab.Apply(throttled, faultThrottle(lab.FissionNamespace()))
			lab.Eventually(throttled, "the sidecars are answered 429", func() error {
				ns = lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: "true"})
				lab.Eventually(throttled, "it is seen", func() error {
					if ns.Condition(lab.Provisioned).Type == "" {
						return fmt.Errorf("%s has no condition yet", ns.Name)
					}
					return nil
				})
				if !slices.ContainsFunc(audit.Writes(ns.Name), func(r lab.APIRequest) bool { return r.Code == http.StatusTooManyRequests }) {
					return fmt.Errorf("no write to %s was throttled", ns.Name)
				}
				return nil
			})
		})
		ns.WaitReady()
		require.NoError(t, lab.HasObjects(t.Context(), ns.Name, lab.CompleteObjects(t, scene.tenant)))
	})

	t.Run("one of our rights is revoked and restored", func(t *testing.T) {
		restore := lab.Revoke(t, "nswatcher-executor", "rolebindings", "create")
		ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: "true"})
		lab.Eventually(t, "the condition names the right", func() error {
			if ready := ns.Condition(lab.Ready); ready.Status != corev1.ConditionFalse || !strings.Contains(ready.Message, "rolebindings") {
				return fmt.Errorf("FissionReady is %v", ready)
			}
			return nil
		})
		restore()
		ns.WaitReady()
		scene.tenant.For(t).WaitReady()
	})

	t.Run("it is away for longer than any of our timeouts, and every watch expires", func(t *testing.T) {
		resume := lab.StopAPIServer(t)
		lab.Consistently(t, 35*time.Second, "the warm function answers", func() error {
			return lab.Answers(scene.managed.Path, http.StatusOK, scene.managed.Code)
		})
		resume()
		faultRecovered(t)
		scene.tenant.Kubectl("delete", "--wait=false", "role/nswatcher-builder")
		scene.tenant.For(t).WaitEvent("Repaired", "nswatcher-builder")
		lab.Settle(t)
		scene.WaitServed(t)
	})

	traffic.RequireNoFailure(t)
	// Two callers that meet rightly get a second pod.
	assert.Subset(t, lab.Snapshot(t, scene.tenant.Name, lab.Warm), warm)
	scene.tenant.Serve(lab.Function{Code: "a cold start afterwards"})
}

// faultThrottle leaves Fission's accounts one seat and no queue, so that the API server itself answers 429.
func faultThrottle(namespace string) string {
	return `
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: throttled}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: throttled}
spec:
  matchingPrecedence: 2
  priorityLevelConfiguration: {name: throttled}
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: ` + namespace + `, name: "*"}}]
    resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}]
`
}
