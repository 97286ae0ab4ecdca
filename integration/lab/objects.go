package lab

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The label selectors of nswatcher's objects, and of the pods that serve a function.
const (
	Ours = "app.kubernetes.io/managed-by=nswatcher"
	Warm = "executorType,functionName"
)

// RBAC lists the resources that nswatcher provisions.
var RBAC = []string{"serviceaccounts", "roles", "rolebindings"}

// provisioned describes our objects in a namespace by all that matters in them, with its name left out.
func provisioned(ctx context.Context, namespace string) ([]string, error) {
	ours := metav1.ListOptions{LabelSelector: Ours}
	accounts, accountsErr := Kube.CoreV1().ServiceAccounts(namespace).List(ctx, ours)
	roles, rolesErr := Kube.RbacV1().Roles(namespace).List(ctx, ours)
	bindings, bindingsErr := Kube.RbacV1().RoleBindings(namespace).List(ctx, ours)
	if err := errors.Join(accountsErr, rolesErr, bindingsErr); err != nil {
		return nil, err
	}
	var objects []string
	for _, account := range accounts.Items {
		objects = append(objects, "ServiceAccount "+account.Name)
	}
	for _, role := range roles.Items {
		objects = append(objects, fmt.Sprint("Role ", role.Name, role.Rules))
	}
	for _, binding := range bindings.Items {
		objects = append(objects, strings.ReplaceAll(fmt.Sprint("RoleBinding ", binding.Name, binding.RoleRef, binding.Subjects), namespace, "HERE"))
	}
	return objects, nil
}

// HasObjects compares nswatcher's objects in a namespace with a result of CompleteObjects.
func HasObjects(ctx context.Context, namespace string, want []string) error {
	got, err := provisioned(ctx, namespace)
	if err == nil && !slices.Equal(got, want) {
		return fmt.Errorf("%s has %q, and should have %q", namespace, got, want)
	}
	return err
}

// CompleteObjects describes the objects of a ready namespace.
func CompleteObjects(t *testing.T, ns *Namespace) []string {
	t.Helper()
	objects, err := provisioned(t.Context(), ns.Name)
	require.NoError(t, err)
	require.Contains(t, objects, "ServiceAccount fission-fetcher")
	return objects
}

// WaitClean waits until nothing of ours is left on or in a namespace.
func WaitClean(t *testing.T, ns *Namespace) {
	t.Helper()
	Eventually(t, ns.Name+" is offboarded", func() error {
		for _, c := range ns.Get().Status.Conditions {
			if strings.HasPrefix(string(c.Type), "Fission") {
				return fmt.Errorf("it still has %s: %s", c.Type, c.Message)
			}
		}
		if left := FissionProcesses(ns.Name); len(left) > 0 {
			return fmt.Errorf("it still has the processes %v", left)
		}
		return HasObjects(t.Context(), ns.Name, nil)
	})
}
