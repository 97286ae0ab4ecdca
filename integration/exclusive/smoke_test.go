package exclusive

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestSmoke(t *testing.T) {
	lab.Use(t, lab.Install{}) // smoke fails if any of Fission's containers restarts meanwhile
	requireDeleted := func(t *testing.T, name string) {
		t.Helper()
		state := lab.Run(t, "kubectl", "get", "namespace", name, "--ignore-not-found", "-o", "jsonpath={.status.phase}")
		require.NotEqual(t, "Active", state)
	}

	t.Run("passes and cleans up", func(t *testing.T) {
		t.Parallel()
		name := lab.UniqueName(t)
		cli.RequireFiveOfFive(t, cli.Smoke(t, "nswatcher", "-n", name))
		requireDeleted(t, name)
	})

	t.Run("copies a pull secret and calls a given URL", func(t *testing.T) {
		t.Parallel()
		source, name := lab.NewNamespace(t), lab.UniqueName(t)
		lab.Run(t, "kubectl", "create", "secret", "docker-registry", "login", "-n", source.Name,
			"--docker-server=lab.local", "--docker-username=lab", "--docker-password=lab")
		t.Cleanup(func() { lab.Try(t, "kubectl", "delete", "namespace", name, "--wait=false") })
		cli.RequireFiveOfFive(t, cli.Smoke(t, "nswatcher", "-n", name, "--keep", "--pull-secret", source.Name+"/login", "--router-url", lab.RouterURL("")))

		lab.Run(t, "kubectl", "get", "secret", "login", "-n", name)
		pods := lab.Pods(t, name, "functionName=hello")
		require.NotEmpty(t, pods)
		assert.Contains(t, pods[0].Spec.ImagePullSecrets, corev1.LocalObjectReference{Name: "login"})
	})

	t.Run("fails on a wrong reply and cleans up", func(t *testing.T) {
		t.Parallel()
		name := lab.UniqueName(t)
		result := cli.Smoke(t, "nswatcher", "-n", name, "--code", "goodbye")
		assert.Equal(t, 1, result.ExitCode)
		assert.Contains(t, result.Stdout, "HTTP 200 - goodbye")
		assert.Contains(t, result.Stdout, "PASS=4 FAIL=1")
		requireDeleted(t, name)
	})

	t.Run("leaves an existing namespace alone", func(t *testing.T) {
		t.Parallel()
		ns := lab.NewNamespace(t)
		before := ns.Get()
		result := cli.Smoke(t, "nswatcher", "-n", ns.Name)
		assert.Equal(t, 1, result.ExitCode)
		assert.Contains(t, result.Stdout, fmt.Sprintf("%q already exists", ns.Name))
		assert.Equal(t, before, ns.Get())
	})
}
