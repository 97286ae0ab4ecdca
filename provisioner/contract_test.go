package provisioner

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
		for _, g := range Contract(c) {
			assert.NotEmpty(t, g.Reason, g)
			assert.NotEmpty(t, g.Symptom, g)
			for _, right := range g.Rights() {
				assert.True(t, right.CoveredBy([]rbacv1.PolicyRule{g.Rule()}), "%s: the resources of a grant share their group", right.Action())
				assert.NotContains(t, right.Action(), "*")
				assert.NotContains(t, []string{"escalate", "impersonate"}, right.Verb)
				assert.False(t, right.Resource == "secrets" && right.Scope != Tenant, "%s reads Secrets %s", c.Name, right.Scope.Where())
				assert.False(t, right.Verb == "bind" && len(right.Names) == 0)
				if c != fission.Executor && strings.Contains(right.Resource, rbacv1.GroupName) {
					assert.Equal(t, "get", right.Verb, "%s writes no RBAC", c.Name)
				}
			}
		}
	}
}

// Otherwise a right could go unnoticed from one role, and the review of a binding would prove nothing.
func TestNoTwoGrantsOverlap(t *testing.T) {
	for _, c := range fission.Components {
		grants := Contract(c)
		for i, g := range grants {
			others := slices.Delete(slices.Clone(grants), i, i+1)
			wider := slices.Concat(others.In(Cluster), others.In(g.Scope)).Rules()
			for _, right := range g.Rights() {
				assert.False(t, right.CoveredBy(wider), "%s is given %s twice", c.Name, right.Action())
			}
		}
	}
}

func TestExecutorHoldsWhatItDelegates(t *testing.T) {
	executor := Contract(fission.Executor)
	for _, d := range Delegates {
		for _, right := range d.Grants.Rights() {
			assert.True(t, right.CoveredBy(slices.Concat(executor.In(Cluster), executor.In(Tenant)).Rules()), right.Action())
		}
	}
}

// The admission policy tells the host's account check from the provisioner by this right.
func TestExecutorMayNotGetEveryAccount(t *testing.T) {
	assert.False(t, Right{Verb: "get", Resource: "serviceaccounts"}.CoveredBy(Contract(fission.Executor).Rules()))
}

func TestAuditNamesEachSingleRight(t *testing.T) {
	rights := Contract(fission.Executor).For(fission.ByShards).Rights()
	for taken := -1; taken < len(rights); taken++ {
		held := map[Scope][]rbacv1.PolicyRule{}
		for i, right := range rights {
			if i != taken {
				held[right.Scope] = append(held[right.Scope], right.Rule())
			}
		}
		client := fake.NewSimpleClientset(&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: TenantRoleName(fission.Executor)}, Rules: held[Tenant]})
		client.PrependReactor("create", "selfsubjectaccessreviews", func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, &authorizationv1.SelfSubjectAccessReview{}, nil
		})
		client.PrependReactor("create", "selfsubjectrulesreviews", func(action clienttesting.Action) (bool, runtime.Object, error) {
			review := action.(clienttesting.CreateAction).GetObject().(*authorizationv1.SelfSubjectRulesReview)
			rules := held[Cluster]
			if review.Spec.Namespace == home {
				rules = slices.Concat(rules, held[Home])
			}
			for _, rule := range rules {
				review.Status.ResourceRules = append(review.Status.ResourceRules,
					authorizationv1.ResourceRule{Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames})
			}
			return true, review, nil
		})

		missing, err := Audit(t.Context(), client, fission.Executor, fission.ByShards, home)
		require.NoError(t, err)
		if taken < 0 {
			require.Empty(t, missing)
			require.Len(t, client.Actions(), 3)
			continue
		}
		require.Equal(t, []Missing{{Account: Account{home, "fission-executor"}, Right: rights[taken]}}, missing)
	}
}
