// Package placement decides which pod runs a namespace's executor shard, and records that in a condition on the
// Namespace. The executor's sidecar and the shard pods write the condition, and routers follow it.
package placement

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clientcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/fission"
)

// Sidecar stands for the executor's sidecar, which holds every namespace that is not assigned to a shard pod.
var Sidecar = heartbeat.Term{}

// Of returns the term of the shard pod that holds the namespace, or else Sidecar. The namespace may be nil.
func Of(namespace *corev1.Namespace) heartbeat.Term {
	if namespace == nil {
		return Sidecar
	}
	return condition.ExecutorPodOf(namespace)
}

// Assign records the new holder, and removes the previous holder's shard condition. It fails with a conflict if
// the namespace has changed since it was read.
//
// The assignment is a lock, so that no namespace has two executors. A holder stops its shard before it assigns
// the namespace elsewhere. Other pods may reassign it only after the holder's Lease term has ended.
func Assign(ctx context.Context, namespaces clientcorev1.NamespaceInterface, manager string, namespace *corev1.Namespace, to heartbeat.Term) (*corev1.Namespace, error) {
	conditions := slices.DeleteFunc(slices.Clone(namespace.Status.Conditions), func(c condition.Condition) bool {
		return c.Type == condition.ExecutorPod || c.Type == condition.Shard(fission.Executor)
	})
	if to != Sidecar {
		assignment := condition.ForExecutorPod(to)
		assignment.LastTransitionTime = metav1.Now()
		conditions = append(conditions, assignment)
	}
	encoded, err := json.Marshal(conditions)
	if err != nil {
		return nil, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"status":{"conditions":%s}}`, namespace.ResourceVersion, encoded)
	return namespaces.Patch(ctx, namespace.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager}, "status")
}
