package provisioner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"nswatcher/internal/fission"
)

// BindingNames lists the names of the RoleBindings that a managed namespace may have.
func BindingNames() []string {
	var bindings []string
	for _, c := range fission.Components {
		if IsBound(c) {
			bindings = append(bindings, RoleName(c))
		}
	}
	for _, d := range Delegates {
		bindings = append(bindings, d.Role)
	}
	return bindings
}

// IsLeakingCopy reports whether a RoleBinding has our marks, was not made for the namespace that it is in,
// and grants what that namespace never agreed to. labelled says that the namespace has the label,
// and leaving that it has lost the label and is not yet offboarded.
func IsLeakingCopy(binding *rbacv1.RoleBinding, ns *corev1.Namespace, labelled, leaving bool) bool {
	if !isOurs(binding) || madeFor(binding) == ns.UID {
		return false
	}
	// Offboarding removes what an earlier version made, and leaves what is known to be a copy.
	if !labelled && (!leaving || isCopy(binding, ns)) {
		return true
	}
	return binding.RoleRef.Kind == "Role" && slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
		return subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace != "" && subject.Namespace != ns.Name
	})
}
