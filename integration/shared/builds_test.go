package shared

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestBuilds(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		env, source, function := c.CreateEnvironment(1, "--builder", lab.BuilderImage, "--buildcmd", "/build"), c.Named("source"), c.Named("built")
		c.Run("package", "create", "--name", source, "--env", env, "--sourcearchive", c.ZipFile("one"))
		c.WaitBuild(source, fv1.BuildStatusSucceeded)
		assert.Contains(t, c.Run("package", "info", "--name", source), "building 3 bytes")
		c.Run("function", "create", "--name", function, "--pkgname", source)
		lab.WaitForwarded(t, c.FunctionPath(function), "built: one")

		c.Run("package", "update", "--name", source, "--sourcearchive", c.ZipFile("second"))
		c.WaitOutput("building 6 bytes", "package", "info", "--name", source)
		lab.WaitForwarded(t, c.FunctionPath(function), "built: second")

		c.Run("package", "update", "--name", source, "--sourcearchive", c.ZipFile(lab.Fail))
		c.WaitBuild(source, fv1.BuildStatusFailed)
		assert.Contains(t, c.Run("package", "info", "--name", source), "the source asks the build to fail")

		if c.Managed() {
			builder := []string{"deployments,services", "-l", "owner=buildermgr"}
			c.WaitObjects(2, builder...)
			c.Unlabel()
			c.WaitShards("buildermgr", 0)
			c.WaitObjects(0, builder...)
			c.WaitObjects(3, "environments,packages,functions")
		}
	})
}

// Fission's builder manager panics on a Package that names an Environment outside its namespaces.
func TestATenantsBuilderShardHarmsNoOther(t *testing.T) {
	lab.Parallel(t)
	neighbour, culprit := cli.New(t, lab.Managed(t)), cli.New(t, unrestricted(t))
	env := neighbour.CreateEnvironment(0, "--builder", lab.BuilderImage, "--buildcmd", "/build")
	neighbourShard := neighbour.WaitShard("buildermgr")
	pods := lab.Snapshot(t, lab.FissionNamespace(), "svc=buildermgr")

	// A builder that fits no node keeps the culprit's shard at work, and runs no container.
	culprit.Environment("idle", func(e *fv1.Environment) {
		e.Spec.Poolsize = 0
		e.Spec.Builder = fv1.Builder{Image: lab.BuilderImage, PodSpec: &corev1.PodSpec{
			Containers: []corev1.Container{}, NodeSelector: map[string]string{"lab.local/absent": "true"},
		}}
	})
	culpritShard := culprit.WaitShard("buildermgr")
	_, err := lab.Fission.CoreV1().Packages(culprit.Name).Create(t.Context(), &fv1.Package{
		ObjectMeta: culprit.Meta("borrower"),
		Spec: fv1.PackageSpec{
			Environment: fv1.EnvironmentReference{Namespace: neighbour.Name, Name: env},
			Source:      fv1.Archive{Type: fv1.ArchiveTypeLiteral, Literal: []byte("text")},
		},
		Status: fv1.PackageStatus{LastUpdateTimestamp: metav1.Now()},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	culprit.WaitBuild("borrower", fv1.BuildStatusFailed)
	warning := culprit.WaitEvent("NotServed", "borrower")
	assert.Equal(t, corev1.EventTypeWarning, warning.Type)
	assert.Contains(t, warning.Message, neighbour.Name)
	require.True(t, culpritShard.Alive(), "the Package crashed the shard")

	neighbour.Run("package", "create", "--name", "own", "--env", env, "--sourcearchive", neighbour.ZipFile("text"))
	lab.Eventually(t, "a shard that keeps crashing to show", func() error {
		for _, shard := range lab.Shards(t, lab.ComponentPod(t, "buildermgr"), culprit.Name) {
			_ = syscall.Kill(shard.PID, syscall.SIGKILL) // it may have died of the last one
		}
		if ready := culprit.Condition(lab.Ready); !strings.Contains(ready.Message, "buildermgr shard") {
			return fmt.Errorf("the namespace says %q", ready.Message)
		}
		return nil
	})
	assert.Equal(t, corev1.ConditionTrue, neighbour.Condition(lab.Ready).Status)
	assert.Equal(t, corev1.EventTypeWarning, culprit.WaitEvent("ShardFailed", "buildermgr shard").Type)

	neighbour.WaitBuild("own", fv1.BuildStatusSucceeded)
	assert.True(t, neighbourShard.Alive())
	assert.Equal(t, pods, lab.Snapshot(t, lab.FissionNamespace(), "svc=buildermgr"))
	culprit.WaitCondition("FissionBuildermgrShard", "", "")
	culprit.WaitReady()
}
