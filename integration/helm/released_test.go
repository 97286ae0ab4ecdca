package helm

import (
	"os"
	"strings"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/backup"
	"nswatcher/integration/lab/manifest"
	"nswatcher/integration/lab/routing"
)

func TestUpgradeFromEachReleaseKeepsServingAndKeepsEveryObject(t *testing.T) {
	for _, commit := range []string{"7ee9f10", "d5dae35"} {
		t.Run(commit, func(t *testing.T) {
			checkValuesOf(t, lab.Install{Release: commit})
			checkUpgradeFrom(t, lab.Install{Release: commit})
		})
	}
}

func checkUpgradeFrom(t *testing.T, release lab.Install) {
	lab.Use(t, release)
	ns := lab.Managed(t)
	functions := []lab.Endpoint{ns.Serve(lab.Function{}), routing.Serve(ns), lab.Static(t).Serve(lab.Function{})}
	web := fv1.HTTPTriggerSpec{RelativeURL: functions[0].Path + "/web", CreateIngress: true, FunctionReference: lab.Ref(functions[0].Name)}
	ingress := routing.WaitIngress(t, ns.Trigger("", web).Name, web.RelativeURL)
	objects := func() string {
		return lab.Run(t, "kubectl", "-n", ns.Name, "get", "serviceaccounts,roles,rolebindings", "-o", "jsonpath={.items[*].metadata.uid}")
	}
	before := objects()
	var traffic []*lab.Traffic
	for _, function := range functions {
		// The routers of this release call a Service that the upgrade deletes.
		if release.Release == "7ee9f10" && strings.HasPrefix(function.Path, "/"+ns.Name) {
			continue
		}
		traffic = append(traffic, lab.Steady(t, function.Path, function.Code))
	}

	lab.Upgrade(t, lab.Install{})
	ns.Serve(lab.Function{Code: "a cold start afterwards"})
	for _, calls := range traffic {
		calls.RequireNoFailure(t)
	}
	for _, function := range functions {
		lab.WaitServed(t, function.Path, function.Code)
	}
	ns.WaitReady()
	awaitExecutor(t, ns, true)
	assert.Equal(t, before, objects())
	kept := routing.WaitIngress(t, ingress.Name, web.RelativeURL)
	kept.Labels, kept.ResourceVersion, kept.ManagedFields = routing.StockLabels(kept), ingress.ResourceVersion, ingress.ManagedFields
	assert.Equal(t, ingress, kept)
	assert.Contains(t, ns.Condition(backup.Record).Message, string(ns.Get().UID))
	if release.Release == "7ee9f10" {
		return
	}

	t.Log("After a rollback, the release's executor takes the namespace back.")
	lab.Dirty(t)
	lab.Run(t, "helm", "rollback", "nswatcher", "-n", lab.FissionNamespace(), "--force-conflicts")
	awaitExecutor(t, ns, false)
	for _, function := range functions {
		lab.WaitServed(t, function.Path, function.Code)
	}
	ns.Serve(lab.Function{Code: "a cold start after the rollback"})
}

// An upgrade with --reuse-values puts the release's values in place of this chart's defaults.
func checkValuesOf(t *testing.T, release lab.Install) {
	chart := t.TempDir() + "/nswatcher"
	lab.Run(t, "cp", "-r", lab.Path("charts/nswatcher"), chart)
	lab.Run(t, "cp", release.Chart()+"/values.yaml", chart)
	render := []string{"helm", "template", "any-name", chart, "--kube-version", "1.34.0"}
	lab.Run(t, render...)

	var configMap corev1.ConfigMap
	require.NoError(t, yaml.Unmarshal([]byte(lab.Run(t, append(render, "-s", "templates/configmap.yaml")...)), &configMap))
	config := t.TempDir() + "/injection.json"
	require.NoError(t, os.WriteFile(config, []byte(configMap.Data["injection.json"]), 0o600))
	injected := lab.Command{Args: []string{"nswatcher", "inject", "--config", config}, Stdin: manifest.RenderFission(t, "helm", "1.22", "").Run(t)}.Run(t)
	// The values of 7ee9f10 have a request for the executor, and those of d5dae35 leave it to the default.
	want := map[string]string{"7ee9f10": "48Mi", "d5dae35": "128Mi"}[release.Release]
	assert.Equal(t, want, lab.SidecarOf(manifest.Pods(t, injected)["executor"]).Resources.Requests.Memory().String())
}
