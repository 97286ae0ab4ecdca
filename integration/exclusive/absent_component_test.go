package exclusive

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestAComponentThatComesAndGoes(t *testing.T) {
	lab.Use(t, lab.Install{})
	onWatcher := func(args ...string) {
		lab.Run(t, slices.Concat([]string{"kubectl", "-n", lab.FissionNamespace()}, args, []string{"deployment/kubewatcher"})...)
	}
	t.Cleanup(func() { onWatcher("scale", "--replicas=1"); lab.Settle(t) })
	onWatcher("scale", "--replicas=0")

	c := cli.New(t, lab.Managed(t))
	r := c.CreateRecorder()
	c.CreateService("before")
	c.Run("watch", "create", "--name", "services", "--function", r.FunctionName, "--type", "service")
	assert.Contains(t, c.WaitEvent("NotServed", "services").Message, "deployment/kubewatcher --replicas=1")
	assert.Equal(t, corev1.ConditionTrue, c.Condition(lab.Ready).Status)
	for _, event := range c.Events("") {
		if event.InvolvedObject.Kind == "Namespace" {
			assert.Equal(t, corev1.EventTypeNormal, event.Type, event.Message)
		}
	}
	c.WaitObjects(0, "rolebinding/nswatcher-kubewatcher")

	onWatcher("scale", "--replicas=1")
	r.WaitCalls(1, cli.About("before"))

	// The old and the new pod overlap, and two shards would send each event twice.
	old := c.WaitShard("kubewatcher")
	onWatcher("rollout", "restart")
	lab.Eventually(t, "the new pod's shard", func() error {
		pods, err := lab.Kube.CoreV1().Pods(lab.FissionNamespace()).List(t.Context(), metav1.ListOptions{LabelSelector: "svc=kubewatcher"})
		require.NoError(t, err)
		for _, pod := range pods.Items {
			if !slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == lab.Sidecar && s.State.Running != nil }) {
				continue
			}
			if shards := lab.Shards(t, &pod, c.Name); len(shards) > 0 && shards[0].PID != old.PID {
				require.False(t, old.Alive(), "two shards at once")
				return nil
			}
		}
		return fmt.Errorf("only process %d has served %s", old.PID, c.Name)
	})
	c.CreateService("afterwards")
	r.WaitCalls(1, cli.About("afterwards"))
}
