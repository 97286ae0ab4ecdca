package contract

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
)

var update = flag.Bool("update", false, "rewrite the files that follow from the contract")

var injectorFeatures = []InjectorFeature{InjectorCore, InjectorWebhook, InjectorRolling}

func requireCurrent(t *testing.T, path, wanted string) {
	t.Helper()
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(wanted), 0o600))
	}
	found, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, wanted, string(found), "run: go test ./provisioner/contract -update")
}

func TestTheChartFollowsTheContract(t *testing.T) {
	type holder struct {
		Account    string                          `json:"account"`
		Role       string                          `json:"role"`
		TenantRole string                          `json:"tenantRole,omitempty"`
		Conditions []corev1.NamespaceConditionType `json:"conditions,omitempty"`
		Rules      map[Scope][]rbacv1.PolicyRule   `json:"rules"`
	}
	holderOf := func(account, role string, rules Rules) holder {
		h := holder{Account: account, Role: role, Rules: map[Scope][]rbacv1.PolicyRule{}}
		for _, r := range rules {
			h.Rules[r.Scope] = append(h.Rules[r.Scope], r.PolicyRule())
		}
		return h
	}
	contract := struct {
		Components               []holder                                          `json:"components"`
		Delegates                []holder                                          `json:"delegates"`
		TenantControllerBindings []string                                          `json:"tenantControllerBindings"`
		InjectorConditions       []corev1.NamespaceConditionType                   `json:"injectorConditions"`
		Injector                 map[InjectorFeature]map[Scope][]rbacv1.PolicyRule `json:"injector"`
	}{InjectorConditions: condition.WrittenByInjector, TenantControllerBindings: tenantControllerBindings, Injector: map[InjectorFeature]map[Scope][]rbacv1.PolicyRule{}}
	for _, feature := range injectorFeatures {
		contract.Injector[feature] = holderOf(names.Injector, names.Injector, OfInjector(feature)).Rules
	}
	for _, c := range fission.Components {
		h := holderOf(c.Account(), RoleName(c), Of(c))
		h.Conditions = condition.WrittenBy(c)
		if IsBound(c) {
			h.TenantRole = TenantRoleName(c)
		}
		contract.Components = append(contract.Components, h)
	}
	for _, d := range Delegates {
		contract.Delegates = append(contract.Delegates, holderOf(d.Account, d.Role, d.Rules))
	}
	document, err := yaml.Marshal(contract)
	require.NoError(t, err)
	requireCurrent(t, "../../charts/nswatcher/files/contract.yaml",
		"# Generated from provisioner/contract by `go test ./provisioner/contract -update`. Do not edit.\n"+string(document))
}

func TestTheDocsListEachPermission(t *testing.T) {
	const (
		path   = "../../docs/reference/permissions.md"
		marker = "<!-- Generated from here on by `go test ./provisioner/contract -update`. -->\n"
	)
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	prose, _, found := strings.Cut(string(page), marker)
	require.True(t, found)

	var lists strings.Builder
	section := func(title string, rules Rules) {
		fmt.Fprintf(&lists, "\n## %s\n", title)
		for _, scope := range Scopes {
			if inScope := rules.In(scope); len(inScope) > 0 {
				where := scope.Where()
				fmt.Fprintf(&lists, "\n%s:\n\n%s", strings.ToUpper(where[:1])+where[1:], listOf(inScope))
			}
		}
	}
	section("Every component", sidecarRules(fission.Component{Name: "COMPONENT", ServesNamespaces: true}))
	lists.WriteString("\nA component with permissions in managed namespaces may also read its own `nswatcher-COMPONENT-tenant` ClusterRole, to audit it. The storage service has none of these cluster-wide, and records Events only in Fission's namespace.\n")
	for _, c := range fission.Components {
		section(c.Account(), Of(c)[len(sidecarRules(c)):])
	}
	for _, d := range Delegates {
		section(d.Account, d.Rules)
	}
	var injector Rules
	for _, feature := range injectorFeatures {
		injector = append(injector, OfInjector(feature)...)
	}
	section(names.Injector, injector)
	requireCurrent(t, path, prose+marker+lists.String())
}

// listOf gives the rules as a Markdown list, with one item for each reason.
func listOf(rules Rules) string {
	var reasons []string
	grants, lastVerbs := map[string][]string{}, map[string]string{}
	for _, r := range rules {
		reason := r.Reason + map[fission.Serving]string{
			fission.BySidecars: " (Fission 1.20 to 1.22)", fission.ByTenants: " (Fission 1.27)", fission.ProvisionOnly: " (`provision-only`)",
		}[r.Only]
		if grants[reason] == nil {
			reasons = append(reasons, reason)
		}
		grant := strings.ReplaceAll(strings.ReplaceAll(r.Resources, ".rbac.authorization.k8s.io", ""), " ", ", ")
		if len(r.Names) > 0 {
			grant += " (`" + strings.Join(r.Names, "`, `") + "`)"
		}
		if r.Verbs != lastVerbs[reason] {
			grant = "**" + strings.ReplaceAll(r.Verbs, " ", ", ") + "** " + grant
		}
		grants[reason], lastVerbs[reason] = append(grants[reason], grant), r.Verbs
	}
	var list strings.Builder
	for _, reason := range reasons {
		fmt.Fprintf(&list, "- %s: %s\n", strings.Join(grants[reason], ", "), reason)
	}
	return list.String()
}
