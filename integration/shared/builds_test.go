package shared

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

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
	neighbourShard, culpritShard := keepBuilding(t, neighbour), keepBuilding(t, culprit)
	pods := lab.Snapshot(t, lab.FissionNamespace(), "svc=buildermgr")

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

// keepBuilding keeps a shard at work with a builder that fits no node, and so runs no container.
func keepBuilding(t *testing.T, c cli.User) lab.Process {
	t.Helper()
	c.Environment("idle", func(e *fv1.Environment) {
		e.Spec.Poolsize = 0
		e.Spec.Builder = fv1.Builder{Image: lab.BuilderImage, PodSpec: &corev1.PodSpec{
			Containers: []corev1.Container{}, NodeSelector: map[string]string{"lab.local/absent": "true"},
		}}
	})
	applySource(t, c, "waiting", "idle", "text")
	return c.WaitShard("buildermgr")
}

// applySource deploys as Argo CD and Flux do, and returns the manifest's file.
func applySource(t *testing.T, c cli.User, name, environment, source string) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "manifest.yaml")
	require.NoError(t, os.WriteFile(file, fmt.Appendf(nil, `
apiVersion: fission.io/v1
kind: Package
metadata: {name: %[2]s}
spec:
  environment: {namespace: %[1]s, name: %[3]s}
  source: {type: literal, literal: %[4]s}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: %[2]s}
spec:
  environment: {namespace: %[1]s, name: %[3]s}
  package: {packageref: {namespace: %[1]s, name: %[2]s}}
  requestsPerPod: 10
  InvokeStrategy: {StrategyType: execution, ExecutionStrategy: {ExecutorType: poolmgr}}
`, c.Name, name, environment, base64.StdEncoding.EncodeToString([]byte(source))), 0o600))
	c.Kubectl("apply", "--server-side", "-f", file)
	return file
}

func TestKubectlApplyShipsASource(t *testing.T) {
	lab.Parallel(t)
	c := cli.New(t, lab.Managed(t))
	const name = "app"
	env, path, router := c.Named("env"), c.FunctionPath(name), lab.ForwardToRouter(t)
	field := func(kind, path string) string { return c.Kubectl("get", kind, name, "-o", "jsonpath={"+path+"}") }
	waitStatus := func(status fv1.BuildStatus) {
		c.Kubectl("wait", "package/"+name, "--for=jsonpath={.status.buildstatus}="+string(status), "--timeout="+lab.Timeout.String())
	}

	t.Log("The Package comes before its Environment.")
	applySource(t, c, name, env, "v1")
	c.WaitEvent("BuildFailed", "environment does not exist")
	c.CreateEnvironment(1, "--builder", lab.BuilderImage, "--buildcmd", "/build")
	waitStatus(fv1.BuildStatusSucceeded)
	lab.WaitForwarded(t, path, "built: v1")

	t.Log("Warm pods answer during a build, and after it has failed.")
	applySource(t, c, name, env, lab.Fail)
	lab.Eventually(t, "the build to fail", func() error {
		status := field("package", ".status.buildstatus")
		require.NoError(t, router.Answers(path, http.StatusOK, "built: v1"))
		if status != fv1.BuildStatusFailed {
			return fmt.Errorf("it is %s", status)
		}
		return nil
	})
	warning := c.WaitEvent("BuildFailed", "the source asks the build to fail")
	assert.Equal(t, []string{corev1.EventTypeWarning, "Package", name}, []string{warning.Type, warning.InvolvedObject.Kind, warning.InvolvedObject.Name})

	t.Log("Without a warm pod, a call fails at once and names the build.")
	c.Kubectl("delete", "pods", "-l", "functionName="+name)
	lab.Eventually(t, "a call to fail", func() error {
		reply, err := router.Fetch(path)
		if err == nil && (reply.Status != http.StatusInternalServerError || !strings.Contains(reply.Body, "PackageNotBuilt")) {
			return fmt.Errorf("HTTP %d %q", reply.Status, reply.Body)
		}
		return err
	})
	c.WaitEvent("PackageNotBuilt", "failed")

	manifest := applySource(t, c, name, env, "v2")
	lab.WaitForwarded(t, path, "built: v2")

	t.Log("The same source builds nothing, and shows no drift.")
	version := field("package", ".metadata.resourceVersion")
	c.Kubectl("diff", "--server-side", "-f", manifest)
	applySource(t, c, name, env, "v2")
	lab.Consistently(t, 2*time.Second, "the Package to be left alone", func() error {
		if now := field("package", ".metadata.resourceVersion"); now != version {
			return fmt.Errorf("its version went from %s to %s", version, now)
		}
		return nil
	})
	assert.Equal(t, "1", field("function", ".metadata.generation"))
	assert.Regexp(t, `nswatcher_tenant_build_seconds_total\{tenant="`+c.Name+`"\} [1-9]`, lab.Admin(t, "buildermgr", "/metrics").Body)

	c.Annotate(settingsSuspended, "true")
	lab.Within(t, 30*time.Second, "the shard to stop before it is idle for long enough", func() error {
		if shards := lab.FissionProcesses(c.Name); len(shards) > 0 {
			return fmt.Errorf("%d run", len(shards))
		}
		return nil
	})
	c.WaitPods("owner=buildermgr", 0)
}

func TestBuildersRunOnlyForABuildWhichSurvivesItsManager(t *testing.T) {
	lab.Parallel(t)
	c := cli.New(t, lab.Managed(t))
	env := c.CreateEnvironment(0, "--builder", lab.BuilderImage, "--buildcmd", "/build")
	c.WaitEvent("ComponentsBound", "nswatcher-buildermgr")
	idle := func() error {
		if shards, pods := lab.FissionProcesses(c.Name), lab.Pods(t, c.Name, ""); len(shards)+len(pods) > 0 {
			return fmt.Errorf("%d shards and %d pods", len(shards), len(pods))
		}
		return nil
	}
	lab.Consistently(t, 2*time.Second, "nothing to run without a build", idle)

	// The build waits for its builder's first readiness probe, which takes five seconds.
	applySource(t, c, "app", env, "v1")
	c.WaitBuild("app", fv1.BuildStatusRunning)
	c.WaitShard("buildermgr").Signal(t, syscall.SIGKILL)
	c.WaitEvent("BuildRequested", "interrupted")
	c.WaitBuild("app", fv1.BuildStatusSucceeded)

	lab.Eventually(t, "the builder and its shard to go", idle)
	applySource(t, c, "app", env, "second")
	c.WaitOutput("building 6 bytes", "package", "info", "--name", "app")
}
