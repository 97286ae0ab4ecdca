package provisioner

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"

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
	assert.Equal(t, wanted, string(found), "run: go test ./provisioner -update")
}

func TestTheChartFollowsTheContract(t *testing.T) {
	type holder struct {
		Account    string                        `json:"account"`
		Role       string                        `json:"role"`
		TenantRole string                        `json:"tenantRole,omitempty"`
		Rules      map[Scope][]rbacv1.PolicyRule `json:"rules"`
	}
	holderOf := func(account, role string, grants Grants) holder {
		h := holder{Account: account, Role: role, Rules: map[Scope][]rbacv1.PolicyRule{}}
		for _, g := range grants {
			h.Rules[g.Scope] = append(h.Rules[g.Scope], g.Rule())
		}
		return h
	}
	contract := struct {
		Components               []holder                                          `json:"components"`
		Delegates                []holder                                          `json:"delegates"`
		TenantControllerBindings []string                                          `json:"tenantControllerBindings"`
		Injector                 map[InjectorFeature]map[Scope][]rbacv1.PolicyRule `json:"injector"`
	}{TenantControllerBindings: TenantControllerBindings, Injector: map[InjectorFeature]map[Scope][]rbacv1.PolicyRule{}}
	for _, feature := range injectorFeatures {
		contract.Injector[feature] = holderOf(InjectorAccount, InjectorAccount, InjectorContract(feature)).Rules
	}
	for _, c := range fission.Components {
		h := holderOf(c.Account(), RoleName(c), Contract(c))
		if IsBound(c) {
			h.TenantRole = TenantRoleName(c)
		}
		contract.Components = append(contract.Components, h)
	}
	for _, d := range Delegates {
		contract.Delegates = append(contract.Delegates, holderOf(d.Account, d.Role, d.Grants))
	}
	document, err := yaml.Marshal(contract)
	require.NoError(t, err)
	requireCurrent(t, "../charts/nswatcher/files/contract.yaml",
		"# Generated from provisioner/contract*.go by `go test ./provisioner -update`. Do not edit.\n"+string(document))
}

func TestTheDocsListEachPermission(t *testing.T) {
	const (
		path   = "../docs/reference/permissions.md"
		marker = "<!-- Generated from here on by `go test ./provisioner -update`. -->\n"
	)
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	prose, _, found := strings.Cut(string(page), marker)
	require.True(t, found)

	var tables strings.Builder
	table := func(title string, grants Grants) {
		fmt.Fprintf(&tables, "\n### %s\n\n| where | verbs | resources | reason |\n|---|---|---|---|\n", title)
		for _, g := range grants {
			resources := strings.ReplaceAll(strings.ReplaceAll(g.Resources, ".rbac.authorization.k8s.io", ""), " ", ", ")
			if len(g.Names) > 0 {
				resources += " named `" + strings.Join(g.Names, "`, `") + "`"
			}
			if g.Only != "" {
				g.Reason += fmt.Sprintf(" (serving by %s)", g.Only)
			}
			fmt.Fprintf(&tables, "| %s | %s | %s | %s |\n", g.Scope.Where(), strings.ReplaceAll(g.Verbs, " ", ", "), resources, g.Reason)
		}
	}
	table("Every component", sidecarGrants(fission.Component{Name: "COMPONENT"}))
	tables.WriteString("\nA component with permissions in managed namespaces may also read its own `nswatcher-COMPONENT-tenant` ClusterRole, to audit it.\n")
	for _, c := range fission.Components {
		table(c.Account(), Contract(c)[len(sidecarGrants(c)):])
	}
	for _, d := range Delegates {
		table(d.Account, d.Grants)
	}
	var injector Grants
	for _, feature := range injectorFeatures {
		injector = append(injector, InjectorContract(feature)...)
	}
	table(InjectorAccount, injector)
	requireCurrent(t, path, prose+marker+tables.String())
}
