package check

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

type (
	// Role is one of the chart's roles.
	Role struct {
		Account, Name, Scope string
		Rules                []rbacv1.PolicyRule
	}
	// Right is one verb on one resource in a Role.
	Right struct {
		Role *Role
		Rule rbacv1.PolicyRule
	}
)

func (r Right) String() string {
	resource, subresource, _ := strings.Cut(r.Rule.Resources[0], "/")
	resource = strings.TrimSuffix(strings.TrimSuffix(resource+"."+r.Rule.APIGroups[0], ".")+"/"+subresource, "/")
	return Hole{Account: lab.FissionNamespace() + "/" + r.Role.Account, Verb: r.Rule.Verbs[0], Resource: resource, Names: r.Rule.ResourceNames, Scope: r.Role.Scope}.String()
}

// IsUnused is true for the rights of provision-only mode and of Fission 1.27, which the chart grants to every install.
func (r Right) IsUnused() bool {
	resource := r.Rule.Resources[0]
	isForOwnExecutor := r.Rule.APIGroups[0] == "metrics.k8s.io" || resource == "replicasets" || (resource == "events" && slices.Contains([]string{"list", "watch"}, r.Rule.Verbs[0]))
	if r.Role.Account == "fission-executor" && r.Role.Scope == "tenant" && isForOwnExecutor {
		return true
	}
	return (resource == "namespaces" && r.Rule.Verbs[0] == "get") || resource == "fissiontenants" || slices.Contains(r.Rule.ResourceNames, "fission-executor-workload")
}

// Rights splits the role's rules into single permissions.
func (r *Role) Rights() []Right {
	var rights []Right
	for _, rule := range r.Rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				rights = append(rights, Right{r, rbacv1.PolicyRule{
					APIGroups: rule.APIGroups, Resources: []string{resource}, Verbs: []string{verb}, ResourceNames: rule.ResourceNames,
				}})
			}
		}
	}
	return rights
}

// Revoke gives the role all its rights but those that gone picks, and returns them.
func (r *Role) Revoke(t *testing.T, gone func(Right) bool) []string {
	t.Helper()
	var kept []rbacv1.PolicyRule
	var revoked []string
	for _, right := range r.Rights() {
		if gone(right) {
			revoked = append(revoked, right.String())
		} else {
			kept = append(kept, right.Rule)
		}
	}
	if len(revoked) > 0 {
		r.Write(t, kept)
	}
	return revoked
}

func (r *Role) Write(t *testing.T, rules []rbacv1.PolicyRule) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	if r.Scope == "home" {
		roles := lab.Kube.RbacV1().Roles(lab.FissionNamespace())
		role, err := roles.Get(ctx, r.Name, metav1.GetOptions{})
		require.NoError(t, err)
		role.Rules = rules
		_, err = roles.Update(ctx, role, metav1.UpdateOptions{})
		require.NoError(t, err)
		return
	}
	role, err := lab.Kube.RbacV1().ClusterRoles().Get(ctx, r.Name, metav1.GetOptions{})
	require.NoError(t, err)
	role.Rules = rules
	_, err = lab.Kube.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{})
	require.NoError(t, err)
}

// Roles reads the chart's contract, and has every role restored when the test ends.
func Roles(t *testing.T) []*Role {
	t.Helper()
	document, err := os.ReadFile(lab.Path("charts/nswatcher/files/contract.yaml"))
	require.NoError(t, err)
	var contract struct {
		Components []struct {
			Account, Role, TenantRole string
			Rules                     map[string][]rbacv1.PolicyRule
		}
	}
	require.NoError(t, yaml.Unmarshal(document, &contract))
	var roles []*Role
	for _, c := range contract.Components {
		for _, role := range []*Role{{Name: c.Role, Scope: "cluster"}, {Name: c.Role, Scope: "home"}, {Name: c.TenantRole, Scope: "tenant"}} {
			if role.Account, role.Rules = c.Account, c.Rules[role.Scope]; role.Name != "" {
				roles = append(roles, role)
			}
		}
	}
	t.Cleanup(func() {
		for _, role := range roles {
			role.Write(t, role.Rules)
		}
		WaitHoles(t)
	})
	return roles
}

// WaitHoles waits, since the authorizer learns of a change a moment after the write.
func WaitHoles(t *testing.T, wanted ...string) Report {
	t.Helper()
	slices.Sort(wanted)
	var report Report
	lab.Eventually(t, fmt.Sprintf("check to name exactly %d permissions", len(wanted)), func() error {
		if report = Run(t); !slices.Equal(report.Holes(), wanted) {
			return fmt.Errorf("it lacks %q, and also names %q", without(wanted, report.Holes()), without(report.Holes(), wanted))
		}
		return nil
	})
	return report
}

func without(these, others []string) []string {
	return slices.DeleteFunc(slices.Clone(these), func(s string) bool { return slices.Contains(others, s) })
}
