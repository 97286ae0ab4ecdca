package controlplane

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/manifest"
)

func TestNoPodLeavesItsConfinement(t *testing.T) {
	lab.Use(t, lab.Install{Values: "isolation: strict"})
	hostile, victim := lab.Managed(t), lab.Managed(t)
	lab.Eventually(t, "the policy to be in force", func() error {
		if manifest.TryEnvironment(t, hostile, "{podspec: {containers: [], hostPID: true}}").ExitCode == 0 {
			return errors.New("hostPID is accepted")
		}
		return nil
	})
	function := func(pod string) string {
		return fmt.Sprintf("{environment: {name: '', namespace: ''}, package: {}, InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: container, MaxScale: 1}}, podspec: %s}", pod)
	}
	for pod, reason := range map[string]string{
		"{containers: [{name: c, securityContext: {privileged: true}}]}":                     "may not be privileged",
		"{containers: [], initContainers: [{name: c, securityContext: {privileged: true}}]}": "may not be privileged",
		"{containers: [], hostNetwork: true}":                                                "the host's namespaces",
		"{containers: [], volumes: [{name: root, hostPath: {path: /}}]}":                     "the host's paths",
		"{containers: [{name: c, ports: [{containerPort: 1, hostPort: 1}]}]}":                "the host's ports",
		"{containers: [], serviceAccountName: default}":                                      "another ServiceAccount",
		"{containers: [{name: c, securityContext: {capabilities: {add: [SYS_ADMIN]}}}]}":     "capabilities",
		"{containers: [], securityContext: {seccompProfile: {type: Unconfined}}}":            "lift its confinement",
		"{containers: [{name: c, livenessProbe: {httpGet: {host: other, port: 1}}}]}":        "another host",
	} {
		assert.Contains(t, manifest.TryEnvironment(t, hostile, "{podspec: "+pod+"}").Stderr, reason, "an Environment with %s", pod)
		assert.Contains(t, manifest.Try(t, hostile, "Function", function(pod)).Stderr, reason, "a Function with %s", pod)
	}
	assert.Contains(t, manifest.TryEnvironment(t, hostile, "{container: {name: c, securityContext: {privileged: true}}}").Stderr, "may not be privileged")
	assert.Contains(t, manifest.Try(t, hostile, "Package", "{environment: {name: e, namespace: "+victim.Name+"}}").Stderr, "of another namespace")

	harmless := "{containers: [{name: c, securityContext: {runAsNonRoot: true, capabilities: {drop: [ALL]}}}], nodeSelector: {disk: fast}}"
	assert.Empty(t, manifest.TryEnvironment(t, hostile, "{podspec: "+harmless+"}").Stderr)
	assert.Empty(t, manifest.Try(t, hostile, "Function", function(harmless)).Stderr)
}
