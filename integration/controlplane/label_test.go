package controlplane

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
)

func TestOnboardingNeedsTheExactLabelValue(t *testing.T) {
	lab.Parallel(t)
	var nearMisses []*lab.Namespace
	for _, value := range []string{"True", "yes", ""} {
		ns := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: value})
		assert.Equal(t, corev1.EventTypeWarning, ns.WaitEvent("", lab.ManagedLabel+"=true").Type, "value %q", value)
		nearMisses = append(nearMisses, ns)
	}
	declined := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{lab.ManagedLabel: "false"})
	lab.Managed(t) // once this is ready, the others have had their turn in the queue

	assert.Empty(t, declined.Events(""), "false is no near miss")
	for _, ns := range append(nearMisses, declined) {
		assert.Empty(t, ns.Get().Status.Conditions)
		assert.Empty(t, lab.Run(t, "kubectl", "get", "-n", ns.Name, "-o", "name", "roles,rolebindings"))
	}

	nearMisses[0].Label()
	nearMisses[0].WaitReady()
}
