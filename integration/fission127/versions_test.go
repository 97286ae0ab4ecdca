package fission127

import (
	"fmt"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/faults"
	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
)

// TestVersionUpgradeTo127 follows docs/reference/versions.md.
func TestVersionUpgradeTo127(t *testing.T) {
	lab.Use(t, lab.Install{})
	persistent := lab.ArchiveVolume(t, corev1.ReadWriteOnce)
	const standby = "standbys: {replicas: 1}"
	lab.Upgrade(t, lab.Install{FissionValues: persistent, Values: standby})
	ns := lab.Managed(t)
	archives := cli.ForArchives(t, ns)
	large, archive := archives.CreateLargeFunction()
	archives.Run("httptrigger", "create", "--name", "large", "--function", large, "--url", "/"+large)
	static := lab.Static(t).Serve(faults.OnePod)
	pooled, deployed := ns.Serve(faults.OnePod), ns.Serve(lab.Function{Executor: fv1.ExecutorTypeNewdeploy})
	lab.Run(t, "kubectl", "annotate", "serviceaccount", "fission-fetcher", "-n", ns.Name, "example.com/identity=kept")

	before := lab.Snapshot(t, ns.Name, "executorType")

	assert.Equal(t, 1, lab.Try(t, "nswatcher", "check", "--pre", "--fission-version", "1.25.0").ExitCode)
	lab.Run(t, "nswatcher", "check", "--pre", "--fission-version", "1.27.0")
	// Calls that go on reach the new executor before it has heard of the tenant.
	const interval = 200 * time.Millisecond
	calls, staticCalls := lab.Concurrent(t, pooled.Path, pooled.Code, interval), lab.Concurrent(t, static.Path, static.Code, interval)
	require.NotEmpty(t, lab.Standbys(t))
	lab.Upgrade(t, lab.Install{Fission: "1.27", FissionValues: persistent, Values: standby})

	ns.WaitEvent("TenantCreated", ns.Name)
	ns.WaitReady()
	assert.Empty(t, lab.Standbys(t))
	lab.WaitServed(t, pooled.Path, pooled.Code)
	lab.WaitServed(t, deployed.Path, deployed.Code)
	lab.WaitServed(t, static.Path, static.Code)
	// Stock Fission fails calls in this upgrade too. A tenant may wait longer only for its FissionTenant and its new pool.
	managedTally, staticTally := calls.Stop(), staticCalls.Stop()
	t.Logf("longest outage: managed %s, static %s", managedTally.LongestOutage, staticTally.LongestOutage)
	assert.Less(t, managedTally.LongestOutage, staticTally.LongestOutage+20*time.Second)
	// The first may get a pod from before the tenant's keys. The second cannot.
	ns.Serve(lab.Function{})
	ns.Serve(lab.Function{})
	lab.Eventually(t, "the pods of 1.22 to go", func() error {
		for pod := range lab.Snapshot(t, ns.Name, "executorType") {
			if _, old := before[pod]; old {
				return fmt.Errorf("%s is still running", pod)
			}
		}
		return nil
	})
	archives.WaitPruned(archives.UploadOrphan())
	assert.Contains(t, archives.Run("archive", "list"), archive)
	lab.WaitServed(t, "/"+large, cli.LargeCode)
	assert.Contains(t, lab.Run(t, "kubectl", "get", "serviceaccount", "fission-fetcher", "-n", ns.Name, "-o", "yaml"), "example.com/identity: kept")
	for _, component := range []string{"executor", "router"} {
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, component), ""))
	}
	assert.Nil(t, lab.SidecarOf(lab.ComponentPod(t, "buildermgr")))
	lab.Run(t, "nswatcher", "check", ns.Name)
}

func TestVersion127(t *testing.T) {
	lab.Use(t, lab.Install{Fission: "1.27"})
	lab.SideBySide(t, "dynamic tenancy", map[string]func(*testing.T){
		"stock gaps":   checkStockTenancyGaps,
		"stock pruner": checkStockPrunerGap,
		"archives":     cli.CheckPruning,
		"smoke":        func(t *testing.T) { cli.RequireFiveOfFive(t, cli.Smoke(t, "nswatcher")) },
		"life cycle":   checkTenantLifeCycle,
		"drift":        checkTenantDrift,
		"deletion":     checkTenantDeletion,
		"others":       checkOthersTenants,
		"blocked":      checkBlockedTenant,
		"confinement":  checkTenantConfinement,
		"ingresses":    checkTenantIngresses,
	})
	t.Run("strict isolation", checkStrictTenants)

	t.Run("archives in a shared bucket", func(t *testing.T) {
		lab.StartS3(t)
		cli.CheckSharedBucket(t, "1.27", "")
	})

	t.Run("another tenancy mode, under a tag that does not tell the version", func(t *testing.T) {
		// Fission leaves these keys behind when it goes back to static tenancy, and its own fetchers then refuse it.
		lab.Run(t, "kubectl", "delete", "secret", "fission-internal-auth-keys", "-n", lab.StaticNamespace)
		lab.TagImage(t, "ghcr.io/fission/fission-bundle:v1.27.0", "ghcr.io/fission/fission-bundle:stable")
		lab.Upgrade(t, lab.Install{Fission: "1.27", FissionValues: "{imageTag: stable, tenancy: {mode: static}}"})
		check.RequireNotServed(t, "set tenancy.mode=dynamic")
	})
}
