package shared

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/backup"
	"nswatcher/integration/lab/check"
)

// writeAsOldSidecar sets FissionProvisioned as the versions did that did not name the namespace's UID.
func writeAsOldSidecar(t *testing.T, ns *lab.Namespace, c corev1.NamespaceCondition) {
	t.Helper()
	status := applycorev1.NamespaceStatus().WithConditions(applycorev1.NamespaceCondition().WithType(lab.Provisioned).WithStatus(c.Status).
		WithReason(c.Reason).WithMessage(c.Message).WithLastTransitionTime(c.LastTransitionTime))
	_, err := lab.Kube.CoreV1().Namespaces().ApplyStatus(t.Context(), applycorev1.Namespace(ns.Name).WithStatus(status),
		metav1.ApplyOptions{FieldManager: "nswatcher-executor", Force: true})
	require.NoError(t, err)
}

func waitTied(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	uid := string(ns.Get().UID)
	lab.Eventually(t, "the marks to name the namespace", func() error {
		for _, object := range backup.Take(t, ns).Objects() {
			if object.Annotations[backup.UIDAnnotation] != uid {
				return fmt.Errorf("%s has the annotations %v", object.Name, object.Annotations)
			}
		}
		if message := ns.Condition(backup.Record).Message; !strings.Contains(message, uid) {
			return fmt.Errorf("the condition says %q", message)
		}
		return nil
	})
}

func TestCopiesOfATenantAreReportedAndServedOnlyWithTheLabel(t *testing.T) {
	lab.Parallel(t)
	tenant := lab.Managed(t)
	clones := backup.RequireCopiesAreIgnored(t, tenant)

	report := check.Run(t, clones[0].Name)
	assert.Contains(t, report.One(t, "copies", "warn", clones[1].Name).Symptom, tenant.Name+"/fission-fetcher")
	_, fix, _ := strings.Cut(report.One(t, "copies", "fail", clones[0].Name).Cure, "then run: ")
	lab.Run(t, strings.Fields(fix)...)
	assert.Empty(t, check.Run(t, clones[0].Name, tenant.Name).Find("copies", "fail"))

	labelled := clones[1]
	labelled.Label()
	labelled.WaitReady()
	waitTied(t, labelled)
	require.NoError(t, lab.HasObjects(t.Context(), labelled.Name, lab.CompleteObjects(t, tenant)))
	labelled.Serve(lab.Function{})
}

func TestARestoredNamespaceIsManagedOnlyWithTheLabel(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	saved := backup.Take(t, ns)
	ns.Delete()

	ns = lab.CreateNamespace(t, ns.Name, nil)
	saved.RestoreObjects(t, ns)
	saved.RestoreStatus(t, ns)
	function := ns.Deploy(lab.Function{})
	ns.WaitEvent("CopiedConditionsRemoved", "")
	lab.Consistently(t, time.Second, "it is not managed", func() error { return backup.IsUnmanaged(ns, function) })

	ns.Label()
	ns.WaitReady()
	saved.RestoreStatus(t, ns)
	waitTied(t, ns)
	ns.WaitReady()
	lab.WaitServed(t, function.Path, function.Code)

	ns.Unlabel()
	lab.WaitClean(t, ns)
}

func TestMarksWithoutAUIDAreMigrated(t *testing.T) {
	lab.Parallel(t)
	tenant := lab.Managed(t)
	unlabelled := func(t *testing.T, status corev1.ConditionStatus, reason string) *lab.Namespace {
		t.Helper()
		ns, old := lab.NewNamespace(t), backup.Take(t, tenant.For(t)).WithoutUIDs()
		for _, binding := range old.Bindings {
			if binding.RoleRef.Kind == "Role" {
				binding.Subjects[0].Namespace = ns.Name
			}
		}
		old.RestoreObjects(t, ns)
		writeAsOldSidecar(t, ns, corev1.NamespaceCondition{Status: status, Reason: reason, Message: "The label is gone.", LastTransitionTime: metav1.Now()})
		return ns
	}

	t.Run("a ready namespace goes on serving", func(t *testing.T) {
		ns := tenant.For(t)
		function := ns.Serve(lab.Function{})
		warm, ready := lab.Snapshot(t, ns.Name, lab.Warm), ns.Condition(lab.Ready)
		traffic, audit := lab.Steady(t, function.Path, function.Code), lab.StartAudit(t)

		ns.Kubectl("annotate", strings.Join(lab.RBAC, ","), "-l", lab.Ours, backup.UIDAnnotation+"-")
		writeAsOldSidecar(t, ns, ns.Condition(lab.Provisioned))
		waitTied(t, ns)

		traffic.RequireNoFailure(t)
		assert.Subset(t, lab.Snapshot(t, ns.Name, lab.Warm), warm)
		assert.Equal(t, ready, ns.Condition(lab.Ready))
		assert.Empty(t, ns.Events("Repaired"))
		assert.LessOrEqual(t, len(audit.Writes(ns.Name, lab.RBAC...)), len(backup.Take(t, ns).Objects()), "one write for each object")
	})

	t.Run("a paused namespace is served until it is confirmed", func(t *testing.T) {
		ns := unlabelled(t, corev1.ConditionTrue, "OffboardingPaused")
		ns.WaitReady()
		ns.Serve(lab.Function{})
		assert.Contains(t, ns.Condition(backup.Record).Message, string(ns.Get().UID))
		assert.Empty(t, check.Run(t, ns.Name).Find("copies", "fail"))
		ns.Annotate("nswatcher.fission.io/offboard", "confirmed")
		lab.WaitClean(t, ns)
	})

	t.Run("a leaving namespace is offboarded", func(t *testing.T) {
		ns := unlabelled(t, corev1.ConditionFalse, "Offboarding")
		ns.WaitEvent("Offboarded", "")
		lab.WaitClean(t, ns)
	})
}
