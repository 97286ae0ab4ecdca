package fission127

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/manifest"
)

// The checks here run in TestVersion127.

// claim submits a trigger as a dry run, and returns the refusal or "".
func claim(t *testing.T, ns *lab.Namespace, spec string) string {
	t.Helper()
	manifest := fmt.Sprintf("---\n{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: claim}, spec: {methods: [GET], functionref: {type: name, name: f}, %s}}", spec)
	return lab.Command{Args: []string{"kubectl", "create", "--dry-run=server", "-n", ns.Name, "-f", "-"}, Stdin: strings.ReplaceAll(manifest, "OWN", ns.Name)}.Try(t).Stderr
}

func awaitConfined(t *testing.T, ns *lab.Namespace) {
	t.Helper()
	lab.Eventually(t, "the confinement", func() error {
		if refusal := claim(t, ns, "relativeurl: /neighbour"); !strings.Contains(refusal, "is confined") {
			return fmt.Errorf("the answer is %q", refusal)
		}
		return nil
	})
}

func checkTenantConfinement(t *testing.T) {
	ns := lab.Managed(t)
	earlier := ns.Trigger("", fv1.HTTPTriggerSpec{RelativeURL: "/outside-" + ns.Name, FunctionReference: lab.Ref(ns.Function(lab.Function{Executor: fv1.ExecutorTypeContainer}).Name)})
	ns.Annotate("nswatcher.fission.io/hosts", "shop.example.com, *.team.example.com")
	ns.Annotate("nswatcher.fission.io/confine", "true")
	awaitConfined(t, ns)

	const gateway = "provider: gateway, gateway: {parentRefs: [{name: g}]}"
	for spec, refusal := range map[string]string{
		"relativeurl: /OWN/a":                       "",
		"relativeurl: '', prefix: /OWN":             "",
		"relativeurl: /OWN-b/a":                     "path outside",
		"relativeurl: /OWN/a, prefix: /neighbour":   "path outside",
		"relativeurl: /a, host: shop.example.com":   "",
		"relativeurl: /a, host: a.team.example.com": "",
		"relativeurl: /OWN/a, host: other.test":     "not listed",
		"relativeurl: /OWN/a, createingress: true":  "",
		"relativeurl: /OWN/a, createingress: true, ingressconfig: {host: '*', path: /neighbour}":         "path outside",
		"relativeurl: /OWN/a, createingress: true, ingressconfig: {host: '*', path: '/OWN/a|/b'}":        "remove the alternatives",
		"relativeurl: /OWN/a, createingress: true, ingressconfig: {host: other.test, path: /OWN/a}":      "not listed",
		"relativeurl: /OWN/a, routeConfig: {provider: ingress}":                                          "",
		"relativeurl: /OWN/a, routeConfig: {provider: ingress, path: /neighbour}":                        "path outside",
		"relativeurl: /OWN/a, routeConfig: {" + gateway + "}":                                            "path outside",
		"relativeurl: /OWN/a, routeConfig: {" + gateway + ", hostnames: [shop.example.com]}":             "",
		"relativeurl: /OWN/a, routeConfig: {" + gateway + ", hostnames: [shop.example.com, other.test]}": "not listed",
	} {
		if answer := claim(t, ns, spec); refusal == "" {
			assert.Empty(t, answer, spec)
		} else {
			assert.Contains(t, answer, refusal, spec)
		}
	}
	check.Run(t, ns.Name).One(t, "trigger", "fail", earlier.Name+" is outside the namespace's confinement")
	lab.Run(t, "kubectl", "label", "httptrigger", earlier.Name, "-n", ns.Name, "still=editable")
}

func checkTenantIngresses(t *testing.T) {
	owner, other := lab.Managed(t), lab.Managed(t)
	name := owner.Name
	pathIs := func(want string) func() error {
		return func() error {
			if path := fieldOf(t, "fission", "ingress/"+name, "..path"); path != want {
				return fmt.Errorf("its path is %q", path)
			}
			return nil
		}
	}
	owner.Trigger(name, fv1.HTTPTriggerSpec{RelativeURL: "/" + name, CreateIngress: true, FunctionReference: lab.Ref("f")})
	lab.Eventually(t, "the Ingress", pathIs("/"+name))
	uid, audit := uidOf(t, "fission", "ingress/"+name), lab.StartAudit(t)
	awaitRefused := func(verb string) {
		t.Helper()
		lab.Eventually(t, "Fission's router to try to "+verb+" it", func() error {
			for _, request := range audit.Requests() {
				if request.Resource == "ingresses" && request.Name == name && request.Verb == verb {
					return nil
				}
			}
			return errors.New("it has not")
		})
		lab.Consistently(t, time.Second, "the Ingress stays", pathIs("/"+name))
	}

	other.Trigger(name, fv1.HTTPTriggerSpec{RelativeURL: "/" + other.Name, FunctionReference: lab.Ref("f")})
	awaitRefused("delete")
	lab.Run(t, "kubectl", "patch", "httptrigger", name, "-n", other.Name, "--type", "merge", "-p", `{"spec":{"createingress":true}}`)
	awaitRefused("update")
	lab.Run(t, "kubectl", "delete", "httptrigger", name, "-n", other.Name)
	require.Equal(t, uid, uidOf(t, "fission", "ingress/"+name))

	lab.Run(t, "kubectl", "patch", "httptrigger", name, "-n", owner.Name, "--type", "merge", "-p", `{"spec":{"routeConfig":{"provider":"ingress","path":"/moved"}}}`)
	lab.Eventually(t, "the Ingress to follow its own trigger", pathIs("/moved"))
	lab.Run(t, "kubectl", "delete", "httptrigger", name, "-n", owner.Name)
	lab.Eventually(t, "the Ingress to go with its own trigger", pathIs(""))
}

func checkStrictTenants(t *testing.T) {
	lab.Upgrade(t, lab.Install{Fission: "1.27", Values: "{isolation: strict, routes: {maxInFlight: 5}}"})
	ns, unlabelled := lab.Managed(t), lab.NewNamespace(t)
	awaitConfined(t, ns)
	awaitConfined(t, unlabelled)
	assert.Empty(t, claim(t, lab.Static(t), "relativeurl: /anywhere"))
	assert.Contains(t, manifest.TryEnvironment(t, ns, "{podspec: {containers: [], serviceAccountName: default}}").Stderr, "serviceAccountName override is not allowed", "Fission refuses this itself")
	lab.Run(t, "kubectl", "wait", "networkpolicy/nswatcher-functions", "-n", ns.Name, "--for", "create")
	ns.Serve(lab.Function{})

	lab.Existing(t, "fission").WaitEvent("SettingsIgnored", "routes.maxInFlight")
	report := check.Run(t)
	report.One(t, "ignored", "warn", "routes.maxInFlight has no effect")
	report.One(t, "isolation", "pass", "tenants are isolated")
}
