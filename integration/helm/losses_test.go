package helm

import (
	"fmt"
	"net/http"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
	"nswatcher/integration/lab/manifest"
	"nswatcher/integration/lab/routing"
)

// The steps follow on from each other, so that they share their installs.
func TestUpgradesAndUninstallsLoseNothingUnannounced(t *testing.T) {
	lab.Use(t, lab.Install{FissionValues: "persistence: {enabled: false}"})
	t.Cleanup(func() {
		if t.Failed() {
			lab.Dirty(t)
		}
	})
	hasGuard := func() bool {
		return lab.Run(t, "kubectl", "get", "validatingadmissionpolicy", "nswatcher-archive-guard", "--ignore-not-found") != ""
	}

	t.Log("A storage pod that holds its archives outlasts an upgrade and an uninstall.")
	c := cli.ForArchives(t, lab.Managed(t))
	function, archive := c.CreateLargeFunction()
	connector := c.CreateKEDATrigger(function)
	storage := lab.Snapshot(t, lab.FissionNamespace(), "svc=storagesvc")
	lab.Run(t, "helm", "upgrade", "nswatcher", lab.Install{}.Chart(), "-n", lab.FissionNamespace(), "--reuse-values",
		"--set", "sidecar.componentResources.storagesvc.limits.memory=512Mi")
	assert.Equal(t, corev1.EventTypeWarning, lab.Existing(t, lab.FissionNamespace()).WaitEvent("ArchivesNotPersistent", "storagesvc").Type)
	lab.Run(t, "helm", "uninstall", "nswatcher", "-n", lab.FissionNamespace())
	c.WaitObjects(0, connector...)
	assert.False(t, hasGuard())
	assert.Equal(t, storage, lab.Snapshot(t, lab.FissionNamespace(), "svc=storagesvc"))
	assert.Contains(t, c.Run("archive", "list"), archive)
	c.Kubectl("delete", "messagequeuetriggers,functions,packages", "--all")

	t.Log("Before an upgrade from the last release, check names the requests that will change hands.")
	lab.Upgrade(t, lab.Install{Release: "d5dae35"})
	newer := lab.Managed(t)
	olders, newers := routing.Serve(c.Namespace), routing.Serve(newer)
	cart := olders.Path + "/shop/cart"
	shop := c.Trigger("", fv1.HTTPTriggerSpec{Prefix: new(olders.Path + "/shop"), FunctionReference: lab.Ref(olders.Name)})
	lab.WaitServed(t, cart, c.Name)
	newer.Trigger("taker", routing.To(newers, "/{user}/"+olders.Name+"/shop/cart"))
	lab.WaitServed(t, cart, newer.Name)
	check.Run(t, "--pre").One(t, "route-handovers", "warn", fmt.Sprintf("%s go to HTTPTrigger %s/%s instead of %s/taker", cart, c.Name, shop.Name, newer.Name))
	lab.Upgrade(t, lab.Install{})
	require.NoError(t, lab.Answers(cart, http.StatusOK, c.Name))

	t.Log("An archive on a volume keeps Fission's pruner off, and a reinstall gives that setting back to Helm.")
	c = cli.ForArchives(t, newer)
	_, archive = c.CreateLargeFunction()
	lab.Upgrade(t, lab.Install{NoNswatcher: true})
	assert.True(t, hasGuard())
	assert.Equal(t, "false", manifest.Env(&lab.ComponentPod(t, "storagesvc").Spec.Containers[0], "PRUNE_ENABLED"))
	lab.Upgrade(t, lab.Install{})
	lab.Run(t, "helm", "upgrade", "fission", lab.FissionChart("1.22"), "-n", lab.FissionNamespace(), "--reuse-values",
		"--server-side=true", "--set", "storagesvc.archivePruner.enabled=false")
	// This tells the lab what is installed.
	lab.Upgrade(t, lab.Install{FissionValues: "storagesvc: {archivePruner: {enabled: false}}"})
	assert.Contains(t, c.Run("archive", "list"), archive)
}
