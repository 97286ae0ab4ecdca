package shared

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestSecretsAndConfigMaps(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		name := c.Named("settings")
		c.PutSecret(name, "secret 1")
		c.PutConfigMap(name, "config 1")
		c.CreateEnvironment(1)
		function := c.CreateFunction("reader", lab.File, "--secret", name, "--configmap", name, "--idletimeout", "600")
		mounted := func(volume string) string {
			return fmt.Sprintf("%s?path=/%s/%s/%s/value", c.FunctionPath(function), volume, c.Name, name)
		}
		lab.WaitForwarded(t, mounted("secrets"), "secret 1")
		lab.WaitForwarded(t, mounted("configs"), "config 1")

		c.PutSecret(name, "secret 2")
		lab.WaitForwarded(t, mounted("secrets"), "secret 2")
		c.PutConfigMap(name, "config 2")
		lab.WaitForwarded(t, mounted("configs"), "config 2")
	})
}

func TestFunctionCommands(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		c.CreateEnvironment(1)
		function := c.CreateFunction("greeter", lab.Record)
		c.WaitOutput("recorded", "function", "test", "--name", function, "--method", "POST", "--body", "a line for the log")
		c.WaitOutput("a line for the log", "function", "log", "--name", function)
		pods := lab.Pods(t, c.Name, "functionName="+function)
		require.NotEmpty(t, pods)
		assert.Contains(t, c.Run("function", "pods", "--name", function), pods[0].Name)

		c.Run("function", "update", "--name", function, "--code", c.File("updated"))
		c.WaitOutput("updated", "function", "test", "--name", function)
	})
}

func TestIdlePodsAreReaped(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		c.CreateEnvironment(1)
		function := c.CreateFunction("brief", "text", "--idletimeout", "5")
		lab.WaitForwarded(t, c.FunctionPath(function), "text")
		require.NotEmpty(t, lab.Pods(t, c.Name, "functionName="+function))
		c.WaitPods("functionName="+function, 0)
	})
}

// The lab has no metrics server, so the autoscaler is made but never acts.
func TestNewdeployAutoscaler(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		c.CreateEnvironment(0)
		function := c.CreateFunction("scaled", "text", "--executortype", "newdeploy", "--minscale", "1", "--maxscale", "3", "--targetcpu", "60")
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
		c.WaitObjects(1, "deployment/"+spec.ScaleTargetRef.Name)
		lab.WaitForwarded(t, c.FunctionPath(function), "text")

		c.Run("function", "update", "--name", function, "--maxscale", "5")
		autoscaler(5)
		c.Run("function", "delete", "--name", function)
		c.WaitObjects(0, "deployments,services,hpa", "-l", "functionName="+function)
	})
}

func TestSpecApplyAndDestroy(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		c.Run("spec", "init", "--name", c.Named("app"))
		env := c.CreateEnvironment(1, "--spec")
		function := c.CreateFunction("declared", "from a spec", "--spec")
		c.Run("httptrigger", "create", "--spec", "--name", function, "--function", function, "--url", "/"+function)
		objects := []string{"environment/" + env, "function/" + function, "httptrigger/" + function}
		c.WaitObjects(0, objects...)

		c.Run("spec", "apply")
		c.WaitObjects(len(objects), objects...)
		lab.WaitServed(t, "/"+function, "from a spec")

		c.Run("spec", "destroy")
		c.WaitObjects(0, objects...)
		lab.WaitStatus(t, "/"+function, http.StatusNotFound)
		c.WaitPods("environmentName="+env+",managed=true", 0)
	})
}
