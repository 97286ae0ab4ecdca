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
	"k8s.io/client-go/metadata"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/internal/names"
	"nswatcher/provisioner"
)

const copiesCheck check = "copies"

// copies looks in every namespace, because nobody thinks of checking one that never had the label.
func (c *cluster) copies(ctx context.Context) []finding {
	const what = "whether nswatcher's objects were copied into other namespaces"
	// The objects are read first. Anything that was made for a namespace then finds that namespace with its label.
	bindings, err := c.bindingsByNamespace(ctx)
	if err != nil {
		return []finding{copiesCheck.unknown(what, err)}
	}
	tenants, err := c.markedTenants(ctx)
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
		if tenant, found := tenants[namespace.Name]; found {
			findings = append(findings, c.restoredTenant(namespace, phase, tenant)...)
		}
	}
	return orElse(findings, copiesCheck.pass("no copy of nswatcher's objects leaks permissions"))
}

// bindingsByNamespace lists by name, because tools that copy objects often replace the label managed-by.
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

// markedTenants lists the FissionTenants with our marks by name, which is that of their namespace.
func (c *cluster) markedTenants(ctx context.Context) (map[string]metav1.ObjectMeta, error) {
	found := map[string]metav1.ObjectMeta{}
	if c.serving() != fission.ByTenants {
		return found, nil
	}
	client, err := metadata.NewForConfig(c.config)
	if err != nil {
		return nil, err
	}
	list, err := client.Resource(fission.GroupVersion.WithResource(fission.TenantResource)).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, tenant := range list.Items {
		if tenant.Labels[names.ManagedByLabel] == names.Product || tenant.Annotations[names.OwnedAnnotation] != "" {
			found[tenant.Name] = tenant.ObjectMeta
		}
	}
	return found, nil
}

func (c *cluster) copiedBindings(namespace *corev1.Namespace, phase sidecar.Phase, bindings map[string]*rbacv1.RoleBinding) []finding {
	selected := c.injected.Settings.Labels().AsSelector().Matches(labels.Set(namespace.Labels))
	labelled, leaving := selected && phase != sidecar.Protected, !selected && phase != sidecar.Ignored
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
	return []finding{c.leak(namespace, "namespace %s has RoleBindings with nswatcher's marks that were not made for it: %s", namespace.Name, strings.Join(leaking, ", ")).
		causing("they give permissions there, which may include reading its Secrets, to "+strings.Join(slices.Compact(grantees), ", ")).
		curedBy("have the tool that copies them skip objects with the annotation %s, then run: kubectl -n %s delete rolebindings %s",
			names.OwnedAnnotation, namespace.Name, strings.Join(leaking, " "))}
}

func (c *cluster) restoredTenant(namespace *corev1.Namespace, phase sidecar.Phase, tenant metav1.ObjectMeta) []finding {
	isOwn := slices.ContainsFunc(tenant.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == namespace.UID })
	if isOwn || (phase != sidecar.Ignored && phase != sidecar.Protected) {
		return nil
	}
	return []finding{c.leak(namespace, "FissionTenant %s has nswatcher's marks, and was not made for the present namespace of that name", tenant.Name).
		causing("Fission itself serves the namespace and may read its Secrets, although it is not managed").
		curedBy("kubectl delete fissiontenant %s", tenant.Name)}
}

// leak fails only for a namespace that the user has asked about, so that one stray copy does not fail every other check.
func (c *cluster) leak(namespace *corev1.Namespace, format string, values ...any) finding {
	if slices.Contains(c.namedTenants(), namespace.Name) {
		return copiesCheck.fail(format, values...)
	}
	return copiesCheck.warn(format, values...)
}
