package bench

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatcher/integration/lab"
)

// script is the writes of one onboarding, for an administrator's client to send with no thought in between.
// Its objects carry none of nswatcher's marks, so that no sidecar reacts to them.
type script []func(ctx context.Context, namespace string) error

func (s script) replay(ctx context.Context, namespace string) error {
	err := setLabel(ctx, namespace, "bare")
	for _, write := range s {
		err = errors.Join(err, write(ctx, namespace))
	}
	return err
}

// recordOnboarding onboards a namespace, and turns each of its writes in the audit log into one like it.
func recordOnboarding(t *testing.T, watch *stopwatch) script {
	t.Helper()
	names := createNamespaces(t, 2)
	watch.onboard(names[0]) // the first may have to wait for a Lease, or retry
	audit := lab.StartAudit(t)
	watch.onboard(names[1])
	awaitQuiet(t)

	var s script
	for i, request := range audit.Writes(names[1]) {
		s = append(s, imitate(t, request, fmt.Sprint("Bare", i)))
	}
	require.NotEmpty(t, s)
	return s
}

type creator[T any] interface {
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
}

func create[T any](ctx context.Context, client creator[T], object T) error {
	_, err := client.Create(ctx, object, metav1.CreateOptions{})
	return err
}

func imitate(t *testing.T, request lab.APIRequest, writer string) func(context.Context, string) error {
	t.Helper()
	core, rbac, meta := lab.Kube.CoreV1(), lab.Kube.RbacV1(), metav1.ObjectMeta{Name: request.Name}
	switch request.Resource {
	case "serviceaccounts":
		return func(ctx context.Context, namespace string) error {
			return create(ctx, core.ServiceAccounts(namespace), &corev1.ServiceAccount{ObjectMeta: meta})
		}
	case "roles":
		role, err := rbac.Roles(request.Namespace).Get(t.Context(), request.Name, metav1.GetOptions{})
		require.NoError(t, err)
		role.ObjectMeta = meta
		return func(ctx context.Context, namespace string) error {
			return create(ctx, rbac.Roles(namespace), role.DeepCopy())
		}
	case "rolebindings":
		binding, err := rbac.RoleBindings(request.Namespace).Get(t.Context(), request.Name, metav1.GetOptions{})
		require.NoError(t, err)
		binding.ObjectMeta = meta
		return func(ctx context.Context, namespace string) error {
			return create(ctx, rbac.RoleBindings(namespace), binding.DeepCopy())
		}
	case "networkpolicies":
		policies := lab.Kube.NetworkingV1().NetworkPolicies
		policy, err := policies(request.Namespace).Get(t.Context(), request.Name, metav1.GetOptions{})
		require.NoError(t, err)
		policy.ObjectMeta = meta
		return func(ctx context.Context, namespace string) error {
			return create(ctx, policies(namespace), policy.DeepCopy())
		}
	case "events":
		event, err := core.Events(request.Namespace).Get(t.Context(), request.Name, metav1.GetOptions{})
		require.NoError(t, err)
		event.ObjectMeta = meta
		return func(ctx context.Context, namespace string) error {
			event := event.DeepCopy()
			event.InvolvedObject.Namespace = namespace
			return create(ctx, core.Events(namespace), event)
		}
	case "localsubjectaccessreviews":
		return func(ctx context.Context, namespace string) error {
			return create(ctx, lab.Kube.AuthorizationV1().LocalSubjectAccessReviews(namespace), &authorizationv1.LocalSubjectAccessReview{
				Spec: authorizationv1.SubjectAccessReviewSpec{
					User:               lab.Account(lab.FissionNamespace(), "fission-executor"),
					ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "create", Resource: "pods"},
				},
			})
		}
	case "namespaces":
		return func(ctx context.Context, namespace string) error {
			condition := applycorev1.NamespaceCondition().WithType(corev1.NamespaceConditionType(writer)).WithStatus(corev1.ConditionTrue)
			patch := applycorev1.Namespace(namespace).WithStatus(applycorev1.NamespaceStatus().WithConditions(condition))
			_, err := core.Namespaces().ApplyStatus(ctx, patch, metav1.ApplyOptions{FieldManager: writer})
			return err
		}
	}
	t.Fatalf("the bare client cannot imitate %s", request)
	return nil
}
