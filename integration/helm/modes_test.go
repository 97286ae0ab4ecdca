package helm

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/check"
	"nswatcher/integration/lab/cli"
)

// The lab has no build of a third version, so nswatcher is told that 1.22 is one.
func TestVersionThatIsNotSupported(t *testing.T) {
	lab.Use(t, lab.Install{Values: "fissionVersion: v1.23.0"})
	cli.ReferToAnArchive(t)
	archives := cli.ForArchives(t, lab.Static(t))
	orphan, uploaded := archives.UploadOrphan(), time.Now()

	check.RequireNotServed(t, "Fission v1.23.0 is not supported")

	assert.Equal(t, "false", lab.Processes(t, lab.ComponentPod(t, "storagesvc"), "storagesvc")[0].Env["PRUNE_ENABLED"])
	const twoGracePeriods = 10 * time.Second
	lab.Consistently(t, max(time.Second, twoGracePeriods-time.Since(uploaded)), "the orphan stays", func() error {
		if !strings.Contains(archives.Run("archive", "list"), orphan) {
			return errors.New("it was pruned")
		}
		return nil
	})
}

// Stock 1.22 does not watch namespaces, so this shows all of the mode but that a function is served.
func TestVersionProvisionOnly(t *testing.T) {
	lab.Use(t, lab.Install{Values: "mode: provision-only"})
	ns := lab.Managed(t)
	ns.Deploy(lab.Function{})
	ns.WaitEvent("AccountsEnsured", "fission-fetcher")
	lab.Static(t).Serve(lab.Function{})

	for _, component := range []string{"executor", "router"} {
		for _, verb := range []string{"get", "list", "watch"} {
			lab.Run(t, "kubectl", "auth", "can-i", verb, "namespaces", "--as", lab.Account(lab.FissionNamespace(), "fission-"+component))
		}
		pod := lab.ComponentPod(t, component)
		host := lab.Processes(t, pod, component)[0]
		assert.Contains(t, host.Args, "8888")
		assert.Empty(t, host.Env["METRICS_ADDR"])
		assert.Empty(t, lab.Shards(t, pod, ""))
	}
	lab.Run(t, "kubectl", "auth", "can-i", "get", "packages.fission.io", "-n", ns.Name, "--as", lab.Account(ns.Name, "fission-fetcher"))
	lab.Run(t, "nswatcher", "check", ns.Name)
}
