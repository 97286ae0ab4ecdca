package contract

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"nswatcher/internal/fission"
)

func TestContractIsNarrowAndExplained(t *testing.T) {
	for _, c := range fission.Components {
		for _, r := range Of(c) {
			assert.NotEmpty(t, r.Reason, r)
			assert.NotEmpty(t, r.Symptom, r)
			for _, permission := range r.Permissions() {
				assert.True(t, permission.CoveredBy([]rbacv1.PolicyRule{r.PolicyRule()}), "%s: the resources of a grant share their group", permission.Action())
				assert.NotContains(t, permission.Action(), "*")
				assert.NotContains(t, []string{"escalate", "impersonate"}, permission.Verb)
				assert.False(t, permission.Resource == "secrets" && permission.Scope != Tenant, "%s reads Secrets %s", c.Name, permission.Scope.Where())
				assert.False(t, permission.Verb == "bind" && len(permission.Names) == 0)
				if c != fission.Executor && strings.Contains(permission.Resource, rbacv1.GroupName) {
					assert.Equal(t, "get", permission.Verb, "%s writes no RBAC", c.Name)
				}
			}
		}
	}
}

// With an overlap, a permission could be removed from one role unnoticed, and the review of a binding would prove nothing.
func TestNoTwoGrantsOverlap(t *testing.T) {
	for _, c := range fission.Components {
		rules := Of(c)
		for i, r := range rules {
			others := slices.Delete(slices.Clone(rules), i, i+1)
			wider := slices.Concat(others.In(Cluster), others.In(r.Scope)).PolicyRules()
			for _, permission := range r.Permissions() {
				assert.False(t, permission.CoveredBy(wider), "%s is given %s twice", c.Name, permission.Action())
			}
		}
	}
}

func TestExecutorHoldsWhatItDelegates(t *testing.T) {
	executor := Of(fission.Executor)
	for _, d := range Delegates {
		for _, permission := range d.Rules.Permissions() {
			assert.True(t, permission.CoveredBy(slices.Concat(executor.In(Cluster), executor.In(Tenant)).PolicyRules()), permission.Action())
		}
	}
}

// The admission policy uses this permission to tell Fission's own ServiceAccount check apart from the provisioner.
func TestExecutorMayNotGetEveryAccount(t *testing.T) {
	assert.False(t, Permission{Verb: "get", Resource: "serviceaccounts"}.CoveredBy(Of(fission.Executor).PolicyRules()))
}

func TestAuditNamesEachSinglePermission(t *testing.T) {
	permissions := Of(fission.Executor).For(fission.BySidecars).Permissions()
	for taken := -1; taken < len(permissions); taken++ {
		held := map[Scope][]rbacv1.PolicyRule{}
		for i, permission := range permissions {
			if i != taken {
				held[permission.Scope] = append(held[permission.Scope], permission.PolicyRule())
			}
		}
		client := fake.NewSimpleClientset(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: TenantRoleName(fission.Executor)}, Rules: held[Tenant]})
		client.PrependReactor("create", "selfsubjectaccessreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, &authorizationv1.SelfSubjectAccessReview{}, nil
		})
		client.PrependReactor("create", "selfsubjectrulesreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
			review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SelfSubjectRulesReview)
			rules := held[Cluster]
			if review.Spec.Namespace == "fission" {
				rules = slices.Concat(rules, held[FissionNamespace])
			}
			for _, rule := range rules {
				review.Status.ResourceRules = append(review.Status.ResourceRules,
					authorizationv1.ResourceRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
			}
			return true, review, nil
		})

		missing, err := Audit(t.Context(), client, fission.Executor, fission.BySidecars, "fission")
		require.NoError(t, err)
		if taken < 0 {
			require.Empty(t, missing)
			require.Len(t, client.Actions(), 3)
			continue
		}
		require.Equal(t, []Missing{{Account: Account{"fission", "fission-executor"}, Permission: permissions[taken]}}, missing)
	}
}
