package integration

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"nswatcher/integration/lab"
)

var asTester = metav1.ApplyOptions{FieldManager: "test"}

// putSecret creates or changes a Secret with the one key "value".
func (c fissionCLI) putSecret(name, value string) {
	c.t.Helper()
	secrets := lab.Kube.CoreV1().Secrets(c.Name)
	_, err := secrets.Apply(c.t.Context(), applycorev1.Secret(name, c.Name).WithData(map[string][]byte{"value": []byte(value)}), asTester)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = secrets.Delete(context.Background(), name, metav1.DeleteOptions{}) })
}

func (c fissionCLI) putConfigMap(name, value string) {
	c.t.Helper()
	configMaps := lab.Kube.CoreV1().ConfigMaps(c.Name)
	_, err := configMaps.Apply(c.t.Context(), applycorev1.ConfigMap(name, c.Name).WithData(map[string]string{"value": value}), asTester)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = configMaps.Delete(context.Background(), name, metav1.DeleteOptions{}) })
}

func TestSecretsAndConfigMaps(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		name := c.named("settings")
		c.putSecret(name, "secret 1")
		c.putConfigMap(name, "config 1")
		c.createEnvironment(1)
		function := c.createFunction("reader", lab.File, "--secret", name, "--configmap", name, "--idletimeout", "600")
		mounted := func(volume string) string {
			return fmt.Sprintf("%s?path=/%s/%s/%s/value", c.functionPath(function), volume, c.Name, name)
		}
		lab.WaitServed(t, mounted("secrets"), "secret 1")
		lab.WaitServed(t, mounted("configs"), "config 1")

		c.putSecret(name, "secret 2")
		lab.WaitServed(t, mounted("secrets"), "secret 2")
		c.putConfigMap(name, "config 2")
		lab.WaitServed(t, mounted("configs"), "config 2")
	})
}

func TestFunctionCommands(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		c.createEnvironment(1)
		function := c.createFunction("greeter", lab.Record)
		c.waitOutput("recorded", "function", "test", "--name", function, "--method", "POST", "--body", "a line for the log")
		c.waitOutput("a line for the log", "function", "log", "--name", function)
		pods := lab.Pods(t, c.Name, "functionName="+function)
		require.NotEmpty(t, pods)
		assert.Contains(t, c.run("function", "pods", "--name", function), pods[0].Name)

		c.run("function", "update", "--name", function, "--code", c.file("updated"))
		c.waitOutput("updated", "function", "test", "--name", function)
	})
}

func TestIdlePodsAreReaped(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		c.createEnvironment(1)
		function := c.createFunction("brief", "text", "--idletimeout", "5")
		lab.WaitServed(t, c.functionPath(function), "text")
		require.NotEmpty(t, lab.Pods(t, c.Name, "functionName="+function))
		c.waitPods("functionName="+function, 0)
	})
}

// The lab has no metrics server, so the autoscaler is made but never acts.
func TestNewdeployAutoscaler(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		c.createEnvironment(0)
		function := c.createFunction("scaled", "text", "--executortype", "newdeploy", "--minscale", "1", "--maxscale", "3", "--targetcpu", "60")
		autoscaler := func(maxReplicas int32) (spec autoscalingv2.HorizontalPodAutoscalerSpec) {
			lab.Eventually(t, fmt.Sprint("an autoscaler up to ", maxReplicas), func() error {
				list, err := lab.Kube.AutoscalingV2().HorizontalPodAutoscalers(c.Name).List(t.Context(), metav1.ListOptions{LabelSelector: "functionName=" + function})
				if err != nil {
					return err
				}
				if len(list.Items) != 1 || list.Items[0].Spec.MaxReplicas != maxReplicas {
					return fmt.Errorf("there are %v", list.Items)
				}
				spec = list.Items[0].Spec
				return nil
			})
			return spec
		}
		spec := autoscaler(3)
		assert.EqualValues(t, 1, *spec.MinReplicas)
		assert.EqualValues(t, 60, *spec.Metrics[0].Resource.Target.AverageUtilization)
		c.waitObjects(1, "deployment/"+spec.ScaleTargetRef.Name)
		lab.WaitServed(t, c.functionPath(function), "text")

		c.run("function", "update", "--name", function, "--maxscale", "5")
		autoscaler(5)
		c.run("function", "delete", "--name", function)
		c.waitObjects(0, "deployments,services,hpa", "-l", "functionName="+function)
	})
}

func TestSpecApplyAndDestroy(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		c.run("spec", "init", "--name", c.named("app"))
		env := c.createEnvironment(1, "--spec")
		function := c.createFunction("declared", "from a spec", "--spec")
		c.run("httptrigger", "create", "--spec", "--name", function, "--function", function, "--url", "/"+function)
		objects := []string{"environment/" + env, "function/" + function, "httptrigger/" + function}
		c.waitObjects(0, objects...)

		c.run("spec", "apply")
		c.waitObjects(len(objects), objects...)
		lab.WaitServed(t, "/"+function, "from a spec")

		c.run("spec", "destroy")
		c.waitObjects(0, objects...)
		lab.WaitStatus(t, "/"+function, http.StatusNotFound)
		c.waitPods("environmentName="+env+",managed=true", 0)
	})
}
