package controlplane

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/manifest"
)

// The rules in this file exist both in Go, which `check` runs, and in an admission policy. Each case goes through both.

// specCase is an object, and the weakest isolation that refuses it.
type specCase struct{ kind, metadata, spec, refusedBy string }

func specCases() []specCase {
	const (
		runtime  = "{version: 3, runtime: {image: i, %s}}"
		builder  = "{version: 3, runtime: {image: i}, builder: {image: i, %s}}"
		function = "{InvokeStrategy: {}, environment: {name: e, namespace: ''}, package: {}, %s}"
		queue    = "{messageQueueType: kafka, topic: t, functionref: {type: name, name: f}, %s}"
	)
	var cases []specCase
	addPod := func(pod, refusedBy string) {
		for _, owner := range [][2]string{{"Environment", runtime}, {"Environment", builder}, {"Function", function}, {"MessageQueueTrigger", queue}} {
			cases = append(cases, specCase{kind: owner[0], spec: fmt.Sprintf(owner[1], "podspec: {"+pod+"}"), refusedBy: refusedBy})
		}
	}
	for fields, refusedBy := range map[string]string{
		"nodeSelector: {disk: fast}":                                            "",
		"hostPID: false":                                                        "",
		"hostPID: true":                                                         "standard",
		"hostIPC: true":                                                         "standard",
		"hostNetwork: true":                                                     "standard",
		"volumes: [{name: v, emptyDir: {}}]":                                    "",
		"volumes: [{name: v, hostPath: {path: /data}}]":                         "standard",
		"serviceAccountName: fission-fetcher":                                   "",
		"serviceAccountName: own":                                               "strict",
		"serviceAccount: own":                                                   "strict",
		"securityContext: {seccompProfile: {type: RuntimeDefault}}":             "",
		"securityContext: {seccompProfile: {type: Unconfined}}":                 "standard",
		"securityContext: {seLinuxOptions: {type: container_t}}":                "",
		"securityContext: {seLinuxOptions: {type: spc_t}}":                      "standard",
		"securityContext: {windowsOptions: {hostProcess: true}}":                "standard",
		"initContainers: [{name: c, securityContext: {privileged: true}}]":      "standard",
		"ephemeralContainers: [{name: c, securityContext: {privileged: true}}]": "standard",
	} {
		addPod("containers: [], "+fields, refusedBy)
	}
	for fields, refusedBy := range map[string]string{
		"securityContext: {privileged: false}":                         "",
		"securityContext: {privileged: true}":                          "standard",
		"securityContext: {capabilities: {add: [NET_BIND_SERVICE]}}":   "",
		"securityContext: {capabilities: {add: [NET_RAW]}}":            "standard",
		"securityContext: {procMount: Unmasked}":                       "standard",
		"securityContext: {seLinuxOptions: {user: u}}":                 "standard",
		"securityContext: {seLinuxOptions: {role: r}}":                 "standard",
		"ports: [{containerPort: 1}]":                                  "",
		"ports: [{containerPort: 1, hostPort: 1}]":                     "standard",
		"readinessProbe: {httpGet: {port: 1}}":                         "",
		"startupProbe: {tcpSocket: {host: other.test, port: 1}}":       "standard",
		"lifecycle: {preStop: {httpGet: {host: other.test, port: 1}}}": "standard",
	} {
		addPod("containers: [{name: c, "+fields+"}]", refusedBy)
		cases = append(cases, specCase{kind: "Environment", spec: fmt.Sprintf(runtime, "container: {name: c, "+fields+"}"), refusedBy: refusedBy})
	}
	return append(cases,
		specCase{"Environment", "annotations: {container.apparmor.security.beta.kubernetes.io/c: unconfined}", fmt.Sprintf(runtime, ""), "standard"},
		specCase{"Function", "", fmt.Sprintf(function, "secrets: [{name: s, namespace: OWN}]"), ""},
		specCase{"Function", "", fmt.Sprintf(function, "secrets: [{name: s, namespace: other}]"), "standard"},
		specCase{"Function", "", fmt.Sprintf(function, "configmaps: [{name: c, namespace: other}]"), "standard"},
		specCase{"Function", "", "{InvokeStrategy: {}, environment: {name: e, namespace: other}, package: {}}", "standard"},
		specCase{"Package", "", "{environment: {name: e, namespace: OWN}}", ""},
		specCase{"Package", "", "{environment: {name: e, namespace: other}}", "standard"},
	)
}

func caseName(i int) string { return fmt.Sprintf("case-%03d", i) }

// submit creates a stream of objects. OWN in it stands for the namespace.
func submit(ns *lab.Namespace, objects string, flags ...string) lab.Command {
	return lab.Command{Args: append([]string{"kubectl", "create", "-n", ns.Name, "-f", "-"}, flags...), Stdin: strings.ReplaceAll(objects, "OWN", ns.Name)}
}

// refusedByAdmission tries the objects, and says of a case whether the policy refused it.
func refusedByAdmission(t *testing.T, ns *lab.Namespace, objects, policy string) func(i int) bool {
	t.Helper()
	refusals := submit(ns, objects, "--dry-run=server").Try(t).Stderr
	return func(i int) bool {
		return strings.Contains(refusals, fmt.Sprintf("%q is forbidden: ValidatingAdmissionPolicy '%s'", caseName(i), policy))
	}
}

func mentions(findings []check.Finding, text string) bool {
	return slices.ContainsFunc(findings, func(f check.Finding) bool { return strings.Contains(f.Message, text) })
}

func TestCheckAndAdmissionAgreeOnPodSpecs(t *testing.T) {
	lab.Use(t, lab.Install{})
	cases, objects := specCases(), ""
	for i, c := range cases {
		objects += fmt.Sprintf("---\n{apiVersion: fission.io/v1, kind: %s, metadata: {name: %s, %s}, spec: %s}\n", c.kind, caseName(i), c.metadata, c.spec)
	}
	const exemption = "nswatcher.fission.io/pod-specs"
	older, empty := lab.CreateNamespace(t, lab.UniqueName(t), map[string]string{exemption: "unrestricted"}), lab.NewNamespace(t)
	submit(older, objects).Run(t)
	t.Cleanup(func() {
		older.Kubectl("delete", "environments,functions,packages,messagequeuetriggers", "--all", "--wait=false")
	})
	assert.False(t, mentions(check.Run(t).Find("isolation", "warn"), older.Name), "check reports an exempt namespace")
	older.SetLabel(exemption, "none")

	for _, level := range []string{"strict", "standard"} {
		lab.Use(t, lab.Install{Values: "isolation: " + level})
		lab.Eventually(t, "a static namespace to be restricted only by strict isolation", func() error {
			if result := manifest.TryEnvironment(t, lab.Static(t), "{podspec: {containers: [], hostPID: true}}"); (result.ExitCode != 0) != (level == "strict") {
				return errors.New(result.String())
			}
			return nil
		})
		isRefused, warnings := refusedByAdmission(t, empty, objects, "nswatcher-pod-specs"), check.Run(t).Find("isolation", "warn")
		for i, c := range cases {
			want := c.refusedBy == "standard" || c.refusedBy == level
			assert.Equal(t, want, isRefused(i), "whether admission refuses %+v under %s", c, level)
			assert.Equal(t, want, mentions(warnings, older.Name+"/"+caseName(i)), "whether check reports %+v under %s", c, level)
		}
	}
}

func TestCheckAndAdmissionAgreeOnConfinement(t *testing.T) {
	lab.Use(t, lab.Install{})
	const ingress = "relativeurl: /OWN/a, createingress: true"
	cases := []struct {
		spec      string
		isRefused bool
	}{
		{"relativeurl: /OWN", false},
		{"relativeurl: /OWN/a", false},
		{"relativeurl: '', prefix: /OWN", false},
		{"relativeurl: /neighbour, prefix: /OWN/", false},
		{"relativeurl: /OWN-b/a", true},
		{"relativeurl: '/{any}/a'", true},
		{"relativeurl: /OWN/a, prefix: /neighbour", true},
		{"relativeurl: /a, host: shop.example.com", false},
		{"relativeurl: /a, host: Shop.Example.com", false},
		{"relativeurl: /a, host: 'shop.example.com:8080'", false},
		{"relativeurl: /a, host: shop.example.com.", false},
		{"relativeurl: /a, host: a.team.example.com", false},
		{"relativeurl: /a, host: a.b.team.example.com", false},
		{"relativeurl: /a, host: team.example.com", true},
		{"relativeurl: /a, host: steam.example.com", true},
		{"relativeurl: /OWN/a, host: other.test", true},
		{ingress, false},
		{ingress + ", ingressconfig: {host: '*', path: /OWN/b}", false},
		{ingress + ", ingressconfig: {host: '*', path: /neighbour}", true},
		{ingress + ", ingressconfig: {host: '*', path: '/OWN/a|/b'}", true},
		{ingress + ", ingressconfig: {host: shop.example.com, path: /b}", false},
		{ingress + ", ingressconfig: {host: '*.team.example.com', path: /b}", false},
		{ingress + ", ingressconfig: {host: '*.example.com', path: /b}", true},
		{ingress + ", ingressconfig: {host: other.test, path: /OWN/a}", true},
		{ingress + ", ingressconfig: {host: other.test, tls: certificate}", true},
		// Fission ignores the path of an Ingress that has no host.
		{ingress + ", ingressconfig: {path: /neighbour}", false},
		{"relativeurl: '/OWN/a|/b', createingress: true", true},
		{"relativeurl: /OWN/a, ingressconfig: {host: other.test, path: /neighbour}", false},
		{"relativeurl: /OWN/a, routeConfig: {provider: ingress}", false},
		{"relativeurl: /OWN/a, routeConfig: {provider: ingress, path: /neighbour}", true},
		{"relativeurl: /OWN/a, routeConfig: {provider: gateway}", true},
		{"relativeurl: /OWN/a, routeConfig: {provider: gateway, path: /OWN/a}", false},
		{"relativeurl: /OWN/a, routeConfig: {provider: gateway, hostnames: [shop.example.com]}", false},
		{"relativeurl: /OWN/a, routeConfig: {provider: gateway, hostnames: [shop.example.com, other.test]}", true},
	}
	allowRouteConfig(t)
	objects := ""
	for i, c := range cases {
		objects += fmt.Sprintf("---\n{apiVersion: fission.io/v1, kind: HTTPTrigger, metadata: {name: %s}, spec: {methods: [GET], functionref: {type: name, name: f}, %s}}\n", caseName(i), c.spec)
	}
	older, empty := lab.Managed(t), lab.Managed(t)
	for _, ns := range []*lab.Namespace{older, empty} {
		ns.Annotate("nswatcher.fission.io/hosts", "shop.example.com, *.Team.example.com")
		ns.Annotate("nswatcher.fission.io/confine", "true")
	}
	submit(older, objects).Run(t)
	failures := check.Run(t, older.Name).Find("trigger", "fail")

	// The policy takes this permission for the sign of Fission 1.27.
	lab.Apply(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: %[1]s}
rules: [{apiGroups: [fission.io], resources: [fissiontenants], verbs: [watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}
subjects: [{kind: ServiceAccount, namespace: %[2]s, name: fission-tenant-controller}]
`, older.Name, lab.FissionNamespace()))
	lab.Eventually(t, "the policy to be in force", func() error {
		if manifest.Try(t, empty, "HTTPTrigger", "{relativeurl: /neighbour, functionref: {type: name, name: f}}").ExitCode == 0 {
			return errors.New("a neighbour's path is accepted")
		}
		return nil
	})
	isRefused := refusedByAdmission(t, empty, objects, "nswatcher-routes")
	for i, c := range cases {
		assert.Equal(t, c.isRefused, isRefused(i), "whether admission refuses %s", c.spec)
		assert.Equal(t, c.isRefused, mentions(failures, caseName(i)+" is refused: RouteOutsideConfinement"), "whether check reports %s", c.spec)
	}
}

// allowRouteConfig adds a field of Fission 1.27 to HTTPTriggers, until the test ends.
func allowRouteConfig(t *testing.T) {
	t.Helper()
	patch := func(operation string) {
		lab.Run(t, "kubectl", "patch", "crd", "httptriggers.fission.io", "--type", "json", "-p",
			`[{`+operation+`,"path":"/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/routeConfig"}]`)
	}
	patch(`"op":"add","value":{"type":"object","x-kubernetes-preserve-unknown-fields":true}`)
	t.Cleanup(func() { patch(`"op":"remove"`) })
	lab.Eventually(t, "the field to be known", func() error {
		if result := manifest.Try(t, lab.Static(t), "HTTPTrigger", "{routeConfig: {}, functionref: {type: name, name: f}}"); result.ExitCode != 0 {
			return errors.New(result.String())
		}
		return nil
	})
}
