package provisioner

import (
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/auth/rbac/validation"

	"nswatcher/internal/api/names"
	"nswatcher/internal/settings"
	"nswatcher/provisioner/contract"
)

const ownedValue = "true"

func hasLabel(o metav1.Object) bool { return o.GetLabels()[names.ManagedByLabel] == names.Product }

func hasAnnotation(o metav1.Object) bool {
	return o.GetAnnotations()[names.OwnedAnnotation] == ownedValue
}

func hasLabelAndAnnotation(o metav1.Object) bool { return hasLabel(o) && hasAnnotation(o) }

// madeFor returns the UID of the namespace that the object was created for. It is empty if an earlier version created it.
func madeFor(o metav1.Object) types.UID {
	return types.UID(o.GetAnnotations()[names.NamespaceUIDAnnotation])
}

// isCopy reports whether the object was created for another namespace, or for a deleted one of the same name.
func isCopy(o metav1.Object, ns *corev1.Namespace) bool {
	return madeFor(o) != "" && madeFor(o) != ns.UID
}

func mark(o metav1.Object, ns *corev1.Namespace) {
	o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{names.ManagedByLabel: names.Product}))
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{names.OwnedAnnotation: ownedValue, names.NamespaceUIDAnnotation: string(ns.UID)}))
}

func unmark(o metav1.Object) {
	if hasLabel(o) {
		delete(o.GetLabels(), names.ManagedByLabel)
	}
	maps.DeleteFunc(o.GetAnnotations(), func(key, _ string) bool { return strings.HasPrefix(key, names.AnnotationPrefix) })
}

// These annotations list what the Helm values added to a ServiceAccount, to tell it apart from what others have added.
const (
	givenSecretsAnnotation     = names.AnnotationPrefix + "given-pull-secrets"
	givenAnnotationsAnnotation = names.AnnotationPrefix + "given-annotations"
)

type accountShape struct {
	wanted *atomic.Pointer[settings.Accounts]
}

func (accountShape) blank() *corev1.ServiceAccount        { return &corev1.ServiceAccount{} }
func (accountShape) isUsable(*corev1.ServiceAccount) bool { return true }
func (accountShape) mutable(*corev1.ServiceAccount) bool  { return true }

func (a accountShape) conform(account *corev1.ServiceAccount) {
	applySettings(account, *a.wanted.Load())
}

// applySettings puts the configured annotations and pull secrets on the ServiceAccount, and removes those of earlier settings.
func applySettings(account *corev1.ServiceAccount, a settings.Accounts) {
	for _, key := range strings.Fields(account.Annotations[givenAnnotationsAnnotation]) {
		delete(account.Annotations, key)
	}
	account.Annotations = labels.Merge(account.Annotations, a.Annotations)
	recordApplied(account, givenAnnotationsAnnotation, slices.Sorted(maps.Keys(a.Annotations)))

	given := strings.Fields(account.Annotations[givenSecretsAnnotation])
	account.ImagePullSecrets = slices.DeleteFunc(account.ImagePullSecrets, func(secret corev1.LocalObjectReference) bool {
		return slices.Contains(given, secret.Name) && !slices.Contains(a.ImagePullSecrets, secret.Name)
	})
	for _, name := range a.ImagePullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(account.ImagePullSecrets, secret) {
			account.ImagePullSecrets = append(account.ImagePullSecrets, secret)
		}
	}
	recordApplied(account, givenSecretsAnnotation, a.ImagePullSecrets)
}

func recordApplied(account *corev1.ServiceAccount, annotation string, given []string) {
	delete(account.Annotations, annotation)
	if len(given) > 0 {
		account.Annotations[annotation] = strings.Join(given, " ")
	}
}

func (a accountShape) conforms(account *corev1.ServiceAccount) bool {
	wanted := account.DeepCopy()
	a.conform(wanted)
	return maps.Equal(wanted.Annotations, account.Annotations) && slices.Equal(wanted.ImagePullSecrets, account.ImagePullSecrets)
}

// release keeps a ServiceAccount to which others have added a pull secret or an annotation, such as a cloud identity.
func (accountShape) release(account *corev1.ServiceAccount, keepAccounts bool) bool {
	if keepAccounts {
		return true
	}
	applySettings(account, settings.Accounts{})
	unmark(account)
	return slices.ContainsFunc(account.ImagePullSecrets, func(secret corev1.LocalObjectReference) bool {
		return !strings.HasPrefix(secret.Name, account.Name+openShiftSecretInfix)
	}) || slices.ContainsFunc(slices.Collect(maps.Keys(account.Annotations)), func(key string) bool { return key != openShiftAnnotation })
}

// OpenShift adds this pull secret and annotation to every ServiceAccount for its internal registry, so release ignores them.
const (
	openShiftSecretInfix = "-dockercfg-" //nolint:gosec // Part of a name, not a credential.
	openShiftAnnotation  = "openshift.io/internal-registry-pull-secret-ref"
)

type roleShape struct{ rules []rbacv1.PolicyRule }

func (roleShape) blank() *rbacv1.Role             { return &rbacv1.Role{} }
func (roleShape) mutable(*rbacv1.Role) bool       { return true }
func (roleShape) release(*rbacv1.Role, bool) bool { return false }
func (r roleShape) conform(role *rbacv1.Role)     { role.Rules = r.rules }

func (r roleShape) conforms(role *rbacv1.Role) bool {
	return equality.Semantic.DeepEqual(role.Rules, r.rules)
}

func (r roleShape) isUsable(role *rbacv1.Role) bool {
	covered, _ := validation.Covers(role.Rules, r.rules)
	return covered
}

type bindingShape struct {
	role rbacv1.RoleRef
	// account has an empty namespace if the ServiceAccount is in the same namespace as the RoleBinding.
	account contract.Account
}

func (bindingShape) blank() *rbacv1.RoleBinding                 { return &rbacv1.RoleBinding{} }
func (bindingShape) release(*rbacv1.RoleBinding, bool) bool     { return false }
func (b bindingShape) mutable(binding *rbacv1.RoleBinding) bool { return binding.RoleRef == b.role }

func (b bindingShape) accountIn(namespace string) contract.Account {
	if b.account.Namespace == "" {
		return contract.Account{Namespace: namespace, Name: b.account.Name}
	}
	return b.account
}

func (b bindingShape) conform(binding *rbacv1.RoleBinding) {
	binding.RoleRef, binding.Subjects = b.role, []rbacv1.Subject{b.accountIn(binding.Namespace).Subject()}
}

func (b bindingShape) conforms(binding *rbacv1.RoleBinding) bool {
	return len(binding.Subjects) == 1 && b.isUsable(binding)
}

func (b bindingShape) isUsable(binding *rbacv1.RoleBinding) bool {
	return binding.RoleRef == b.role && slices.Contains(binding.Subjects, b.accountIn(binding.Namespace).Subject())
}
