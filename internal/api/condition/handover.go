package condition

import (
	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/api/reasons"
)

// IsHandedOver reports whether the namespace has lost the label and Fission goes on serving it, as when it is made static.
// On Fission 1.27 the Record always names Fission, so the routes must also have stayed.
func IsHandedOver(namespace *corev1.Namespace) bool {
	return Find(namespace, Provisioned).Reason == reasons.Offboarding && RecordOf(namespace).ServedByFission && IsTrue(namespace, Routed)
}
