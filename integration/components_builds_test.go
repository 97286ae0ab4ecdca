package integration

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
)

func (c fissionCLI) waitBuild(name string, status fv1.BuildStatus) {
	c.t.Helper()
	lab.Eventually(c.t, fmt.Sprintf("the build of %s to be %s", name, status), func() error {
		built, err := lab.Fission.CoreV1().Packages(c.Name).Get(c.t.Context(), name, metav1.GetOptions{})
		if err == nil && built.Status.BuildStatus != status {
			require.NotEqualValues(c.t, fv1.BuildStatusFailed, built.Status.BuildStatus, built.Status.BuildLog)
			return fmt.Errorf("it is %s", built.Status.BuildStatus)
		}
		return err
	})
}

func TestBuilds(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		env, source, function := c.createEnvironment(1, "--builder", lab.BuilderImage, "--buildcmd", "/build"), c.named("source"), c.named("built")
		c.run("package", "create", "--name", source, "--env", env, "--sourcearchive", c.zipFile("one"))
		c.waitBuild(source, fv1.BuildStatusSucceeded)
		assert.Contains(t, c.run("package", "info", "--name", source), "building 3 bytes")
		c.run("function", "create", "--name", function, "--pkgname", source)
		lab.WaitServed(t, c.functionPath(function), "built: one")

		c.run("package", "update", "--name", source, "--sourcearchive", c.zipFile("second"))
		c.waitOutput("building 6 bytes", "package", "info", "--name", source)
		lab.WaitServed(t, c.functionPath(function), "built: second")

		c.run("package", "update", "--name", source, "--sourcearchive", c.zipFile(lab.Fail))
		c.waitBuild(source, fv1.BuildStatusFailed)
		assert.Contains(t, c.run("package", "info", "--name", source), "the source asks the build to fail")

		if c.managed() {
			builder := []string{"deployments,services", "-l", "owner=buildermgr"}
			c.waitObjects(2, builder...)
			c.Unlabel()
			c.waitShards("buildermgr", 0)
			c.waitObjects(0, builder...)
			c.waitObjects(3, "environments,packages,functions")
		}
	})
}

// Fission's builder manager panics on a Package that names an Environment outside its namespaces.
func TestATenantsBuilderShardHarmsNoOther(t *testing.T) {
	lab.Parallel(t)
	neighbour, culprit := newFissionCLI(t, lab.Managed(t)), newFissionCLI(t, lab.Managed(t))
	env := neighbour.createEnvironment(0, "--builder", lab.BuilderImage, "--buildcmd", "/build")
	neighbourShard := neighbour.waitShard("buildermgr")
	pods := lab.Snapshot(t, lab.FissionNamespace(), "svc=buildermgr")

	// A builder that fits no node keeps the culprit's shard at work, and runs no container.
	culprit.Environment("idle", func(e *fv1.Environment) {
		e.Spec.Poolsize = 0
		e.Spec.Builder = fv1.Builder{Image: lab.BuilderImage, PodSpec: &corev1.PodSpec{
			Containers: []corev1.Container{}, NodeSelector: map[string]string{"lab.local/absent": "true"},
		}}
	})
	culpritShard := culprit.waitShard("buildermgr")
	_, err := lab.Fission.CoreV1().Packages(culprit.Name).Create(t.Context(), &fv1.Package{
		ObjectMeta: culprit.Meta("borrower"),
		Spec: fv1.PackageSpec{
			Environment: fv1.EnvironmentReference{Namespace: neighbour.Name, Name: env},
			Source:      fv1.Archive{Type: fv1.ArchiveTypeLiteral, Literal: []byte("text")},
		},
		Status: fv1.PackageStatus{LastUpdateTimestamp: metav1.Now()},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	culprit.waitBuild("borrower", fv1.BuildStatusFailed)
	warning := culprit.WaitEvent("NotServed", "borrower")
	assert.Equal(t, corev1.EventTypeWarning, warning.Type)
	assert.Contains(t, warning.Message, neighbour.Name)
	require.True(t, culpritShard.Alive(), "the Package crashed the shard")

	neighbour.run("package", "create", "--name", "own", "--env", env, "--sourcearchive", neighbour.zipFile("text"))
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

	neighbour.waitBuild("own", fv1.BuildStatusSucceeded)
	assert.True(t, neighbourShard.Alive())
	assert.Equal(t, pods, lab.Snapshot(t, lab.FissionNamespace(), "svc=buildermgr"))
	culprit.WaitCondition("FissionBuildermgrShard", "", "")
	culprit.WaitReady()
}
