package integration

import (
	"context"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
)

// checkRole is one of the chart's roles, and checkRight one verb on one resource in it.
type (
	checkRole struct {
		account, name, scope string
		rules                []rbacv1.PolicyRule
	}
	checkRight struct {
		role *checkRole
		rule rbacv1.PolicyRule
	}
)

func (r checkRight) String() string {
	resource, subresource, _ := strings.Cut(r.rule.Resources[0], "/")
	resource = strings.TrimSuffix(strings.TrimSuffix(resource+"."+r.rule.APIGroups[0], ".")+"/"+subresource, "/")
	return checkHole{Account: lab.FissionNamespace() + "/" + r.role.account, Verb: r.rule.Verbs[0], Resource: resource, Names: r.rule.ResourceNames, Scope: r.role.scope}.String()
}

// isUnused is true for the rights of provision-only mode and of Fission 1.27, which the chart grants to every install.
func (r checkRight) isUnused() bool {
	resource := r.rule.Resources[0]
	return (resource == "namespaces" && r.rule.Verbs[0] == "get") || resource == "fissiontenants" || slices.Contains(r.rule.ResourceNames, "fission-executor-workload")
}

func (r *checkRole) rights() []checkRight {
	var rights []checkRight
	for _, rule := range r.rules {
		for _, resource := range rule.Resources {
			for _, verb := range rule.Verbs {
				rights = append(rights, checkRight{r, rbacv1.PolicyRule{
					APIGroups: rule.APIGroups, Resources: []string{resource}, Verbs: []string{verb}, ResourceNames: rule.ResourceNames,
				}})
			}
		}
	}
	return rights
}

// revoke gives the role all its rights but those that gone picks, and returns them.
func (r *checkRole) revoke(t *testing.T, gone func(checkRight) bool) []string {
	t.Helper()
	var kept []rbacv1.PolicyRule
	var revoked []string
	for _, right := range r.rights() {
		if gone(right) {
			revoked = append(revoked, right.String())
		} else {
			kept = append(kept, right.rule)
		}
	}
	if len(revoked) > 0 {
		r.write(t, kept)
	}
	return revoked
}

func (r *checkRole) write(t *testing.T, rules []rbacv1.PolicyRule) {
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	if r.scope == "home" {
		roles := lab.Kube.RbacV1().Roles(lab.FissionNamespace())
		role, err := roles.Get(ctx, r.name, metav1.GetOptions{})
		require.NoError(t, err)
		role.Rules = rules
		_, err = roles.Update(ctx, role, metav1.UpdateOptions{})
		require.NoError(t, err)
		return
	}
	role, err := lab.Kube.RbacV1().ClusterRoles().Get(ctx, r.name, metav1.GetOptions{})
	require.NoError(t, err)
	role.Rules = rules
	_, err = lab.Kube.RbacV1().ClusterRoles().Update(ctx, role, metav1.UpdateOptions{})
	require.NoError(t, err)
}

// checkRoles reads the chart's contract, and has every role restored when the test ends.
func checkRoles(t *testing.T) []*checkRole {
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
	var roles []*checkRole
	for _, c := range contract.Components {
		for _, role := range []*checkRole{{name: c.Role, scope: "cluster"}, {name: c.Role, scope: "home"}, {name: c.TenantRole, scope: "tenant"}} {
			if role.account, role.rules = c.Account, c.Rules[role.scope]; role.name != "" {
				roles = append(roles, role)
			}
		}
	}
	t.Cleanup(func() {
		for _, role := range roles {
			role.write(t, role.rules)
		}
		checkWaitClean(t)
	})
	return roles
}

// checkWaitHoles waits, since the authorizer learns of a change a moment after the write.
func checkWaitHoles(t *testing.T, wanted ...string) checkReport {
	t.Helper()
	slices.Sort(wanted)
	var report checkReport
	lab.Eventually(t, fmt.Sprintf("check to name exactly %q", wanted), func() error {
		if report = checkRun(t); !slices.Equal(report.holes(), wanted) {
			return fmt.Errorf("it names %q", report.holes())
		}
		return nil
	})
	return report
}

// checkWaitClean also waits until no sidecar reports a fault any more.
func checkWaitClean(t *testing.T) {
	t.Helper()
	lab.Eventually(t, "check to pass", func() error {
		if report := checkRun(t); report.exitCode != 0 || len(report.find("sidecar", "warn")) > 0 {
			return fmt.Errorf("it says %+v", slices.Concat(report.find("", "fail"), report.find("", "unknown"), report.find("sidecar", "warn")))
		}
		return nil
	})
}

// Each account loses one right at a time. The accounts go side by side, which takes a third of the runs.
func TestCheckNamesEachSingleRight(t *testing.T) {
	lab.Use(t, lab.Install{})
	untried := map[string][]checkRight{}
	for _, role := range checkRoles(t) {
		untried[role.account] = append(untried[role.account], slices.DeleteFunc(role.rights(), checkRight.isUnused)...)
	}
	checkWaitClean(t)

	tried := 0
	for len(untried) > 0 {
		var revoked []string
		var finished []*checkRole
		for account, rights := range untried {
			right, rest := rights[0], rights[1:]
			revoked = append(revoked, right.role.revoke(t, func(other checkRight) bool { return reflect.DeepEqual(other.rule, right.rule) })...)
			if untried[account] = rest; len(rest) == 0 {
				delete(untried, account)
			}
			if len(rest) == 0 || rest[0].role != right.role {
				finished = append(finished, right.role)
			}
		}
		assert.Equal(t, 1, checkWaitHoles(t, revoked...).exitCode, revoked)
		tried += len(revoked)
		for _, role := range finished {
			role.write(t, role.rules)
		}
	}

	live, err := lab.Kube.RbacV1().ClusterRoles().Get(t.Context(), "nswatcher-injector", metav1.GetOptions{})
	require.NoError(t, err)
	injector := &checkRole{account: live.Name, name: live.Name, scope: "cluster", rules: live.Rules}
	defer injector.write(t, live.Rules)
	checkWaitHoles(t, injector.revoke(t, func(checkRight) bool { return true })...)

	t.Logf("took away %d rights in turn", tried)
	assert.Greater(t, tried, 200)
}

func TestCheckFixHealsTheFiveHoles(t *testing.T) {
	lab.Use(t, lab.Install{})
	roles, neighbour := checkRoles(t), lab.Managed(t)
	before := lab.Snapshot(t, lab.FissionNamespace(), "")

	var revoked []string
	for _, role := range roles {
		revoked = append(revoked, role.revoke(t, func(right checkRight) bool {
			resource, verb := right.rule.Resources[0], right.rule.Verbs[0]
			seesNamespaces := resource == "namespaces" && verb != "get"
			creates := verb == "create" && slices.Contains([]string{"serviceaccounts", "roles", "rolebindings", "events", "localsubjectaccessreviews"}, resource)
			return (role.account == "fission-executor" && (seesNamespaces || creates)) || (role.account == "fission-router" && seesNamespaces)
		})...)
	}
	require.Len(t, revoked, 9)
	report := checkWaitHoles(t, revoked...)
	assert.Equal(t, 1, report.exitCode)
	delegation := report.one(t, "delegation", "fail", "create events")
	assert.Contains(t, delegation.Symptom, "attempting to grant RBAC permissions not currently held")
	assert.Contains(t, delegation.Cure, "--fix")
	assert.Contains(t, report.one(t, "rights", "fail", "fission-router may not watch namespaces").Symptom, "404")
	assert.Contains(t, report.one(t, "rights", "fail", "create serviceaccounts").Symptom, `serviceaccount "fission-fetcher" not found`)

	ns := lab.NewNamespace(t)
	ns.Label()
	endpoint := ns.Deploy(lab.Function{})
	assert.Contains(t, neighbour.WaitCondition("FissionSidecars", corev1.ConditionFalse, "").Message, "may not", "the sidecars notice by themselves")
	assert.NotEqual(t, corev1.ConditionTrue, ns.Condition(lab.Ready).Status)

	manifest := lab.Run(t, "nswatcher", "check", "--fix")
	checkWaitHoles(t, revoked...) // --fix has changed nothing.
	lab.Command{Args: []string{"kubectl", "apply", "-f", "-"}, Stdin: manifest}.Run(t)

	ns.WaitReady()
	neighbour.WaitReady()
	lab.WaitServed(t, endpoint.Path, endpoint.Code)
	checkWaitClean(t)
	assert.Empty(t, lab.Run(t, "nswatcher", "check", "--fix"))
	assert.Equal(t, before, lab.Snapshot(t, lab.FissionNamespace(), ""), "no pod was replaced or restarted")
}
