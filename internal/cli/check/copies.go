package check

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/lifecycle"
	"nswatcher/provisioner"
)

const copiesCheck check = "copies"

// copies finds RoleBindings and FissionTenants of nswatcher's that a backup or sync tool has copied. It searches every
// namespace, because users are unlikely to check one that never had the label.
func (c *cluster) copies(ctx context.Context) []finding {
	const what = "whether nswatcher's objects were copied into other namespaces"
	// Read the objects before the namespaces, so that a namespace that was just onboarded is seen with its label.
	bindings, err := c.bindingsByNamespace(ctx)
	if err != nil {
		return []finding{copiesCheck.unknown(what, err)}
	}
	fissionTenants, err := c.markedFissionTenants(ctx)
	if err != nil {
		return []finding{copiesCheck.unknown(what, err)}
	}
	namespaces, err := c.client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
	if err != nil {
		return []finding{copiesCheck.unknown(what, err)}
	}

	phaseOf := c.phases(namespaces.Items...)
	var findings []finding
	for i := range namespaces.Items {
		namespace := &namespaces.Items[i]
		if namespace.DeletionTimestamp != nil {
			continue
		}
		phase := phaseOf(namespace.Name)
		findings = append(findings, c.copiedBindings(namespace, phase, bindings[namespace.Name])...)
		if fissionTenant, found := fissionTenants[namespace.Name]; found {
			findings = append(findings, c.restoredFissionTenant(namespace, phase, fissionTenant)...)
		}
	}
	return orPass(findings, copiesCheck.pass("no copy of nswatcher's objects leaks permissions"))
}

// bindingsByNamespace selects by name, because tools that copy objects often overwrite the managed-by label.
func (c *cluster) bindingsByNamespace(ctx context.Context) (map[string]map[string]*rbacv1.RoleBinding, error) {
	found := map[string]map[string]*rbacv1.RoleBinding{}
	for _, name := range provisioner.BindingNames() {
		list, err := c.client.RbacV1().RoleBindings(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + name})
		if err != nil {
			return nil, err
		}
		for i, binding := range list.Items {
			if found[binding.Namespace] == nil {
				found[binding.Namespace] = map[string]*rbacv1.RoleBinding{}
			}
			found[binding.Namespace][binding.Name] = &list.Items[i]
		}
	}
	return found, nil
}

// markedFissionTenants returns the FissionTenants that have nswatcher's label or annotation. Each is named after its namespace.
func (c *cluster) markedFissionTenants(ctx context.Context) (map[string]metav1.ObjectMeta, error) {
	found := map[string]metav1.ObjectMeta{}
	if c.serving() != fission.ByTenants {
		return found, nil
	}
	list, err := c.metadata.Resource(fission.GroupVersion.WithResource(fission.TenantResource)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, fissionTenant := range list.Items {
		if names.IsMarked(&fissionTenant) {
			found[fissionTenant.Name] = fissionTenant.ObjectMeta
		}
	}
	return found, nil
}

func (c *cluster) copiedBindings(namespace *corev1.Namespace, phase lifecycle.Phase, bindings map[string]*rbacv1.RoleBinding) []finding {
	selected := c.injected.Settings.Labels().AsSelector().Matches(labels.Set(namespace.Labels))
	labelled, leaving := selected && phase != lifecycle.Protected, !selected && phase != lifecycle.Ignored
	var leaking, grantees []string
	for _, name := range slices.Sorted(maps.Keys(bindings)) {
		if !provisioner.IsLeakingCopy(bindings[name], namespace, labelled, leaving) {
			continue
		}
		leaking = append(leaking, name)
		for _, subject := range bindings[name].Subjects {
			grantees = append(grantees, strings.TrimPrefix(subject.Namespace+"/"+subject.Name, "/"))
		}
	}
	if len(leaking) == 0 {
		return nil
	}
	slices.Sort(grantees)
	return []finding{c.leakFinding(namespace, "namespace %s has RoleBindings that are marked as nswatcher's but were not created for it: %s", namespace.Name, strings.Join(leaking, ", ")).
		withSymptom("they give permissions there, which may include reading its Secrets, to "+strings.Join(slices.Compact(grantees), ", ")).
		withFix("have the tool that copies them skip objects with the annotation %s, then run: kubectl -n %s delete rolebindings %s",
			names.OwnedAnnotation, namespace.Name, strings.Join(leaking, " "))}
}

func (c *cluster) restoredFissionTenant(namespace *corev1.Namespace, phase lifecycle.Phase, fissionTenant metav1.ObjectMeta) []finding {
	isOwn := slices.ContainsFunc(fissionTenant.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == namespace.UID })
	if isOwn || (phase != lifecycle.Ignored && phase != lifecycle.Protected) {
		return nil
	}
	return []finding{c.leakFinding(namespace, "FissionTenant %s is marked as nswatcher's but was not created for the current namespace of that name", fissionTenant.Name).
		withSymptom("Fission itself serves the namespace and may read its Secrets, although it is not managed").
		withFix("kubectl delete fissiontenant %s", fissionTenant.Name)}
}

// leakFinding is a failure only if the user named the namespace, so that one stray copy does not fail every run.
func (c *cluster) leakFinding(namespace *corev1.Namespace, format string, values ...any) finding {
	if slices.Contains(c.namedTenants(), namespace.Name) {
		return copiesCheck.fail(format, values...)
	}
	return copiesCheck.warn(format, values...)
}
