package controlplane

import (
	"errors"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"nswatcher/integration/lab"
)

// The policies are rendered for a second Fission namespace, so they match an account of this test's own
// and the install stays as it is.
func TestSecurityPolicyFollowsTheValues(t *testing.T) {
	lab.Parallel(t)
	home := lab.NewNamespace(t).Name
	create := func(labels map[string]string) string { return lab.CreateNamespace(t, lab.UniqueName(t), labels).Name }
	both := map[string]string{"lab.local/tier": "functions", "lab.local/team": ""}
	selected, listed, half := create(both), create(both), create(map[string]string{"lab.local/tier": "functions"})

	lab.Apply(t, lab.Run(t, "kubectl", "create", "clusterrolebinding", home, "--clusterrole=nswatcher-executor",
		"--serviceaccount="+home+":fission-executor", "--dry-run=client", "-o", "yaml"))
	executor := lab.As(t, lab.Account(home, "fission-executor")).Kube
	bind := func(namespace string) error {
		binding := securityBinding(func(b *rbacv1.RoleBinding) { b.Subjects[0].Namespace = home })
		_, err := executor.RbacV1().RoleBindings(namespace).Create(t.Context(), binding, securityCreate)
		return err
	}
	lab.Eventually(t, "RBAC alone to allow all three", func() error { return errors.Join(bind(selected), bind(listed), bind(half)) })

	policies := lab.Command{
		Args:  []string{"helm", "template", "nswatcher", lab.Path("charts/nswatcher"), "-n", home, "-s", "templates/policy.yaml", "-f", "-"},
		Stdin: "selector: 'lab.local/tier=functions,lab.local/team='\nprotectedNamespaces: [" + listed + "]\n",
	}.Run(t)
	policies = regexp.MustCompile(`(?m)^(  (?:name|policyName): )nswatcher-`).ReplaceAllString(policies, "${1}"+home+"-")
	lab.Apply(t, policies)
	lab.Eventually(t, "the policy to be in force", func() error {
		if err := bind(half); !apierrors.IsForbidden(err) {
			return errors.Join(errors.New("a binding is not refused"), err)
		}
		return nil
	})

	securityRefused(t, bind(half), "labelled lab.local/tier=functions,lab.local/team=", "a binding where one label of two is")
	securityRefused(t, bind(listed), "protected namespace", "a binding in one of protectedNamespaces")
	require.NoError(t, bind(selected))
}
