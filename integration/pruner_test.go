package integration

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

// largeCode is too long to stand in its Package, so that the CLI uploads it.
var largeCode = strings.Repeat("0123456789abcdef", 1<<16)

func newArchiveCLI(t *testing.T, ns *lab.Namespace) fissionCLI {
	c := newFissionCLI(t, ns)
	c.env = []string{"FISSION_NAMESPACE=" + lab.FissionNamespace()}
	return c
}

// createLargeFunction makes a function that has no pod until it is called, and returns the name of its archive too.
func (c fissionCLI) createLargeFunction() (function, archive string) {
	c.t.Helper()
	c.createEnvironment(0)
	function = c.createFunction("large", largeCode, "--executortype", "newdeploy", "--minscale", "0", "--maxscale", "1")
	link := lab.Run(c.t, "kubectl", "get", "packages", "-n", c.Name, "-o", "jsonpath={.items[0].spec.deployment.url}")
	require.Contains(c.t, link, "/v1/archive?id=")
	return function, link[strings.LastIndex(link, "%2F")+len("%2F"):]
}

func (c fissionCLI) uploadOrphan() string {
	c.t.Helper()
	_, id, found := strings.Cut(c.run("archive", "upload", "--name", c.file("orphan")), "ID: ")
	require.True(c.t, found)
	return strings.TrimSpace(id)
}

func (c fissionCLI) waitPruned(archive string) {
	c.t.Helper()
	lab.Eventually(c.t, archive+" to be pruned", func() error {
		if !strings.Contains(lab.Log(c.t, lab.ComponentPod(c.t, "storagesvc"), lab.Sidecar), archive) {
			return errors.New("the sidecar has not logged its deletion")
		}
		return nil
	})
	assert.NotContains(c.t, c.run("archive", "list"), archive)
}

func TestPrunerKeepsWhatAnyPackageNeeds(t *testing.T) {
	lab.Parallel(t)
	unbuilt := newArchiveCLI(t, lab.Managed(t))
	_, source := unbuilt.createLargeFunction()
	name := strings.TrimSpace(lab.Run(t, "kubectl", "get", "packages", "-n", unbuilt.Name, "-o", "name"))
	lab.Run(t, "kubectl", "patch", name, "-n", unbuilt.Name, "--type", "json", "-p", `[{"op":"move","from":"/spec/deployment","path":"/spec/source"}]`)

	checkPruning(t)

	assert.Contains(t, unbuilt.run("archive", "list"), source, "an archive that is only a Package's source")
}

// checkPruning holds for every supported version of Fission.
func checkPruning(t *testing.T) {
	managed, offboarded := newArchiveCLI(t, lab.Managed(t)), newArchiveCLI(t, lab.Managed(t))
	function, kept := managed.createLargeFunction()
	dormantFunction, dormant := offboarded.createLargeFunction()
	offboarded.Unlabel()
	offboarded.WaitCondition(lab.Provisioned, "", "")

	// A younger archive has gone, so the grace period, which is several rounds long, has passed for these too.
	managed.waitPruned(managed.uploadOrphan())
	stored := managed.run("archive", "list")
	assert.Contains(t, stored, kept)
	assert.Contains(t, stored, dormant)

	offboarded.Label()
	for name, c := range map[string]fissionCLI{function: managed, dormantFunction: offboarded} {
		c.WaitReady()
		// The start must be cold, and Fission 1.27 starts a function before its first call.
		lab.Run(t, "kubectl", "delete", "pods", "-n", c.Name, "-l", "functionName="+name)
		c.run("httptrigger", "create", "--name", "large", "--function", name, "--url", "/"+name)
		lab.WaitServed(t, "/"+name, largeCode)
	}

	lab.Run(t, "kubectl", "delete", "functions,packages", "--all", "-n", managed.Name)
	managed.waitPruned(kept)
}
