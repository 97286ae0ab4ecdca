package provisioner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/provisioner/contract"
)

// BindingNames lists the names of the RoleBindings that a managed namespace may have.
func BindingNames() []string {
	var bindings []string
	for _, c := range fission.Components {
		if contract.IsBound(c) {
			bindings = append(bindings, contract.RoleName(c))
		}
	}
	for _, d := range contract.Delegates {
		bindings = append(bindings, d.Role)
	}
	return bindings
}

// IsLeakingCopy reports whether a RoleBinding is a copy of one of nswatcher's that grants access which its namespace
// never opted in to. labelled means that the namespace has the label. leaving means that it has lost the label
// and is not offboarded yet.
func IsLeakingCopy(binding *rbacv1.RoleBinding, ns *corev1.Namespace, labelled, leaving bool) bool {
	if !names.IsMarked(binding) || madeFor(binding) == ns.UID {
		return false
	}
	// Offboarding will remove a RoleBinding without a UID annotation, which an earlier version created, but not a known copy.
	if !labelled && (!leaving || isCopy(binding, ns)) {
		return true
	}
	return binding.RoleRef.Kind == "Role" && slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
		return subject.Kind == rbacv1.ServiceAccountKind && subject.Namespace != "" && subject.Namespace != ns.Name
	})
}
