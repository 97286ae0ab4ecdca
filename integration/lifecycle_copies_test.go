package integration

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/util/retry"

	"nswatcher/integration/lab"
)

const uidAnnotation = "nswatcher.fission.io/namespace-uid"

var uidSentence = regexp.MustCompile(` Namespace UID \S+\.`)

// backup is what a tool that clones or restores namespaces takes from a tenant.
type backup struct {
	accounts   []corev1.ServiceAccount
	roles      []rbacv1.Role
	bindings   []rbacv1.RoleBinding
	conditions []corev1.NamespaceCondition
}

func backUp(t *testing.T, ns *lab.Namespace) *backup {
	t.Helper()
	ours := metav1.ListOptions{LabelSelector: lifeOurs}
	accounts, accountsErr := lab.Kube.CoreV1().ServiceAccounts(ns.Name).List(t.Context(), ours)
	roles, rolesErr := lab.Kube.RbacV1().Roles(ns.Name).List(t.Context(), ours)
	bindings, bindingsErr := lab.Kube.RbacV1().RoleBindings(ns.Name).List(t.Context(), ours)
	require.NoError(t, errors.Join(accountsErr, rolesErr, bindingsErr))
	require.NotEmpty(t, bindings.Items)
	return &backup{accounts.Items, roles.Items, bindings.Items, ns.Get().Status.Conditions}
}

func (b *backup) objects() []*metav1.ObjectMeta {
	var objects []*metav1.ObjectMeta
	for i := range b.accounts {
		objects = append(objects, &b.accounts[i].ObjectMeta)
	}
	for i := range b.roles {
		objects = append(objects, &b.roles[i].ObjectMeta)
	}
	for i := range b.bindings {
		objects = append(objects, &b.bindings[i].ObjectMeta)
	}
	return objects
}

// withoutUIDs gives the backup the marks of the versions that did not name the namespace's UID.
func (b *backup) withoutUIDs() *backup {
	for _, object := range b.objects() {
		object.Labels = map[string]string{"app.kubernetes.io/managed-by": "nswatcher"}
		object.Annotations = map[string]string{"nswatcher.fission.io/owned": "true"}
	}
	for i, c := range b.conditions {
		b.conditions[i].Message = uidSentence.ReplaceAllString(c.Message, "")
	}
	return b
}

func (b *backup) restoreObjects(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	for _, object := range b.objects() {
		*object = metav1.ObjectMeta{Name: object.Name, Labels: object.Labels, Annotations: object.Annotations}
	}
	for _, account := range b.accounts {
		_, err := lab.Kube.CoreV1().ServiceAccounts(ns.Name).Create(t.Context(), &account, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	for _, role := range b.roles {
		_, err := lab.Kube.RbacV1().Roles(ns.Name).Create(t.Context(), &role, metav1.CreateOptions{})
		require.NoError(t, err)
	}
	for _, binding := range b.bindings {
		_, err := lab.Kube.RbacV1().RoleBindings(ns.Name).Create(t.Context(), &binding, metav1.CreateOptions{})
		require.NoError(t, err)
	}
}

// restoreStatus says that offboarding was paused, because that reason keeps a namespace served however few are leaving.
func (b *backup) restoreStatus(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	for i, c := range b.conditions {
		if c.Type == lab.Provisioned {
			b.conditions[i].Reason = "OffboardingPaused"
		}
	}
	require.NoError(t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		object := ns.Get()
		object.Status.Conditions = b.conditions
		_, err := lab.Kube.CoreV1().Namespaces().UpdateStatus(t.Context(), object, metav1.UpdateOptions{FieldManager: "backup-tool"})
		return err
	}))
}

// writeAsOldSidecar sets FissionProvisioned as the versions did that did not name the namespace's UID.
func writeAsOldSidecar(t *testing.T, ns *lab.Namespace, c corev1.NamespaceCondition) {
	t.Helper()
	status := applycorev1.NamespaceStatus().WithConditions(applycorev1.NamespaceCondition().WithType(lab.Provisioned).WithStatus(c.Status).
		WithReason(c.Reason).WithMessage(uidSentence.ReplaceAllString(c.Message, "")).WithLastTransitionTime(c.LastTransitionTime))
	_, err := lab.Kube.CoreV1().Namespaces().ApplyStatus(t.Context(), applycorev1.Namespace(ns.Name).WithStatus(status),
		metav1.ApplyOptions{FieldManager: "nswatcher-executor", Force: true})
	require.NoError(t, err)
}

func waitTied(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	uid := string(ns.Get().UID)
	lab.Eventually(t, "the marks to name the namespace", func() error {
		for _, object := range backUp(t, ns).objects() {
			if object.Annotations[uidAnnotation] != uid {
				return fmt.Errorf("%s has the annotations %v", object.Name, object.Annotations)
			}
		}
		if message := ns.Condition(lab.Provisioned).Message; !strings.Contains(message, uid) {
			return fmt.Errorf("the condition says %q", message)
		}
		return nil
	})
}

func isUnmanaged(ns *lab.Namespace, function lab.Endpoint) error {
	if conditions := ns.Get().Status.Conditions; len(conditions) > 0 {
		return fmt.Errorf("%s has the conditions %v", ns.Name, conditions)
	}
	return lab.Answers(function.Path, http.StatusNotFound, "")
}

// requireCopiesAreIgnored clones a tenant into six unlabelled namespaces: three with each kind of marks, and two with its status.
func requireCopiesAreIgnored(t *testing.T, tenant *lab.Namespace) (clones []*lab.Namespace) {
	t.Helper()
	audit := lab.StartAudit(t)
	var functions []lab.Endpoint
	for i := range 6 {
		clone, copied := lab.NewNamespace(t), backUp(t, tenant)
		if i%2 == 0 {
			copied.withoutUIDs()
		}
		copied.restoreObjects(t, clone)
		if i < 2 {
			copied.restoreStatus(t, clone)
			clone.WaitEvent("CopiedConditionsRemoved", "")
		}
		clones, functions = append(clones, clone), append(functions, clone.Deploy(lab.Function{}))
	}
	lab.Consistently(t, 2*time.Second, "no clone is managed", func() error {
		var faults []error
		for i, clone := range clones {
			faults = append(faults, isUnmanaged(clone, functions[i]))
		}
		return errors.Join(faults...)
	})
	for _, clone := range clones {
		assert.Empty(t, clone.Events("Offboarding"))
		assert.Empty(t, lifeProcesses("", clone.Name))
		for _, write := range audit.Writes(clone.Name, lifeRBAC...) {
			assert.NotContains(t, write.User, "fission", "a write to a copy: %s", write)
		}
	}
	return clones
}

func TestCopiesOfATenantAreReportedAndServedOnlyWithTheLabel(t *testing.T) {
	lab.Parallel(t)
	tenant := lab.Managed(t)
	clones := requireCopiesAreIgnored(t, tenant)

	report := checkRun(t, clones[0].Name)
	assert.Contains(t, report.one(t, "copies", "warn", clones[1].Name).Symptom, tenant.Name+"/fission-fetcher")
	_, fix, _ := strings.Cut(report.one(t, "copies", "fail", clones[0].Name).Cure, "then run: ")
	lab.Run(t, strings.Fields(fix)...)
	assert.Empty(t, checkRun(t, clones[0].Name, tenant.Name).find("copies", "fail"))

	labelled := clones[1]
	labelled.Label()
	labelled.WaitReady()
	waitTied(t, labelled)
	require.NoError(t, lifeHas(t.Context(), labelled.Name, lifeComplete(t, tenant)))
	labelled.Serve(lab.Function{})
}

func TestARestoredNamespaceIsManagedOnlyWithTheLabel(t *testing.T) {
	lab.Parallel(t)
	ns := lab.Managed(t)
	saved := backUp(t, ns)
	ns.Delete()

	ns = lab.CreateNamespace(t, ns.Name, nil)
	saved.restoreObjects(t, ns)
	saved.restoreStatus(t, ns)
	function := ns.Deploy(lab.Function{})
	ns.WaitEvent("CopiedConditionsRemoved", "")
	lab.Consistently(t, time.Second, "it is not managed", func() error { return isUnmanaged(ns, function) })

	ns.Label()
	ns.WaitReady()
	saved.restoreStatus(t, ns)
	waitTied(t, ns)
	ns.WaitReady()
	lab.WaitServed(t, function.Path, function.Code)

	ns.Unlabel()
	lifeWaitClean(t, ns)
}

func TestAControllerThatKeepsCopyingCausesNoWriteLoop(t *testing.T) {
	lab.Parallel(t)
	source, ns := lab.Managed(t), lab.Managed(t)
	audit := lab.StartAudit(t)
	marks := fmt.Sprintf(`"metadata":{"annotations":{%q:%q}}`, uidAnnotation, source.Get().UID)
	copyRole := func() {
		_, err := lab.Kube.RbacV1().Roles(ns.Name).Patch(t.Context(), "nswatcher-fetcher", types.MergePatchType, []byte("{"+marks+"}"), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	copyBinding := func() {
		patch := fmt.Appendf(nil, `{%s,"subjects":[{"kind":"ServiceAccount","namespace":%q,"name":"fission-fetcher"}]}`, marks, source.Name)
		_, err := lab.Kube.RbacV1().RoleBindings(ns.Name).Patch(t.Context(), "nswatcher-fetcher", types.MergePatchType, patch, metav1.PatchOptions{})
		require.NoError(t, err)
	}
	writesAreFew := func(resource string) error {
		// A write that loses to the next copying is repeated.
		writes := slices.DeleteFunc(audit.Writes(ns.Name, resource), func(r lab.APIRequest) bool { return r.Code == http.StatusConflict })
		if len(writes) > 3 {
			return fmt.Errorf("the writes are %v", writes)
		}
		return nil
	}

	lab.Consistently(t, 3*time.Second, "a copy that fits is used", func() error {
		copyRole()
		if ready := ns.Condition(lab.Ready); ready.Status != corev1.ConditionTrue {
			return fmt.Errorf("FissionReady is %v", ready)
		}
		return writesAreFew("roles")
	})

	lab.Eventually(t, "a copy that does not fit to be reported", func() error {
		copyBinding()
		if ready := ns.Condition(lab.Ready); ready.Reason != "ObjectConflict" || !strings.Contains(ready.Message, "is a copy") {
			return fmt.Errorf("FissionReady is %v", ready)
		}
		return nil
	})
	lab.Consistently(t, 2*time.Second, "the repairs have ended", func() error { copyBinding(); return writesAreFew("rolebindings") })
	assert.Contains(t, checkRun(t, ns.Name).one(t, "copies", "fail", ns.Name).Symptom, source.Name+"/fission-fetcher")

	lifeKubectl(t, ns, "delete", "--wait=false", "rolebinding/nswatcher-fetcher")
	ns.WaitReady()
}

func TestMarksWithoutAUIDAreMigrated(t *testing.T) {
	lab.Parallel(t)
	tenant := lab.Managed(t)
	unlabelled := func(t *testing.T, status corev1.ConditionStatus, reason string) *lab.Namespace {
		t.Helper()
		ns, old := lab.NewNamespace(t), backUp(t, tenant.For(t)).withoutUIDs()
		for _, binding := range old.bindings {
			if binding.RoleRef.Kind == "Role" {
				binding.Subjects[0].Namespace = ns.Name
			}
		}
		old.restoreObjects(t, ns)
		writeAsOldSidecar(t, ns, corev1.NamespaceCondition{Status: status, Reason: reason, Message: "The label is gone.", LastTransitionTime: metav1.Now()})
		return ns
	}

	t.Run("a ready namespace goes on serving", func(t *testing.T) {
		ns := tenant.For(t)
		function := ns.Serve(lab.Function{})
		warm, ready := lab.Snapshot(t, ns.Name, lifeWarm), ns.Condition(lab.Ready)
		traffic, audit := lab.Steady(t, function.Path, function.Code), lab.StartAudit(t)

		lifeKubectl(t, ns, "annotate", strings.Join(lifeRBAC, ","), "-l", lifeOurs, uidAnnotation+"-")
		writeAsOldSidecar(t, ns, ns.Condition(lab.Provisioned))
		waitTied(t, ns)

		traffic.RequireNoFailure(t)
		assert.Subset(t, lab.Snapshot(t, ns.Name, lifeWarm), warm)
		assert.Equal(t, ready, ns.Condition(lab.Ready))
		assert.Empty(t, ns.Events("Repaired"))
		assert.LessOrEqual(t, len(audit.Writes(ns.Name, lifeRBAC...)), len(backUp(t, ns).objects()), "one write for each object")
	})

	t.Run("a paused namespace is served until it is confirmed", func(t *testing.T) {
		ns := unlabelled(t, corev1.ConditionTrue, "OffboardingPaused")
		ns.WaitReady()
		ns.Serve(lab.Function{})
		assert.Contains(t, ns.Condition(lab.Provisioned).Message, string(ns.Get().UID))
		assert.Empty(t, checkRun(t, ns.Name).find("copies", "fail"))
		ns.Annotate("nswatcher.fission.io/offboard", "confirmed")
		lifeWaitClean(t, ns)
	})

	t.Run("a leaving namespace is offboarded", func(t *testing.T) {
		ns := unlabelled(t, corev1.ConditionFalse, "Offboarding")
		ns.WaitEvent("Offboarded", "")
		lifeWaitClean(t, ns)
	})
}
