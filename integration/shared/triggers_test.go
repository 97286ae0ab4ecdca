package shared

import (
	"fmt"
	"testing"
	"time"

	"github.com/IBM/sarama"
	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/cli"
)

func TestTimeTriggers(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		const period = 2 * time.Second
		r := c.CreateRecorder()
		c.Run("timetrigger", "create", "--name", c.Named("tick"), "--function", r.FunctionName, "--cron", "@every "+period.String(), "--method", "POST")
		r.WaitCalls(1, cli.IsTick)

		for range 2 {
			other := cli.New(t, lab.Managed(t))
			other.Run("timetrigger", "create", "--name", "tick", "--function", "absent", "--cron", "@every 1s")
			other.WaitEvent("TickFailed", "")
			other.Unlabel()
			other.WaitEvent("RoutesWithdrawn", "")
		}

		ticks := r.WaitCalls(len(r.CallsThat(cli.IsTick))+5, cli.IsTick)
		elapsed := ticks[len(ticks)-1].Time.Sub(ticks[0].Time)
		assert.InDelta(t, float64(elapsed)/float64(period), len(ticks)-1, 0.99, "%d ticks in %s", len(ticks), elapsed)
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "timer"), ""), "a timer costs no process")
	})
}

func TestWatchTriggers(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		r := c.CreateRecorder()
		c.CreateService(c.Named("existing"))
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "kubewatcher"), c.Name), "a shard with no work")
		c.Run("watch", "create", "--name", c.Named("watch"), "--function", r.FunctionName, "--type", "service")
		// A watch begins with the objects that exist.
		r.WaitCalls(1, cli.About(c.Named("existing")))
		shards := lab.Shards(t, lab.ComponentPod(t, "kubewatcher"), c.Name)
		other := cli.New(t, lab.Managed(t))
		other.AddQuietWatchTrigger()
		other.WaitShard("kubewatcher")
		other.Unlabel()
		other.WaitShards("kubewatcher", 0)
		assert.Equal(t, shards, lab.Shards(t, lab.ComponentPod(t, "kubewatcher"), c.Name), "a neighbour came and went")

		remove := c.CreateService(c.Named("watched"))
		r.WaitCalls(1, cli.About(c.Named("watched")))
		remove()
		var events []string
		for _, call := range r.WaitCalls(2, cli.About(c.Named("watched"))) {
			events = append(events, call.Header.Get("X-Kubernetes-Event-Type")+" "+call.Header.Get("X-Kubernetes-Object-Type"))
		}
		assert.Equal(t, []string{"ADDED Service", "DELETED Service"}, events)

		if c.Managed() {
			requireNoWatchOfANeighbour(t, r)
		}
	})
}

func requireNoWatchOfANeighbour(t *testing.T, r cli.Recorder) {
	t.Helper()
	neighbour := cli.New(t, lab.Managed(t))
	neighbour.CreateService("private")
	_, err := lab.Fission.CoreV1().KubernetesWatchTriggers(r.Name).Create(t.Context(), &fv1.KubernetesWatchTrigger{
		ObjectMeta: r.Meta("next-door"),
		Spec:       fv1.KubernetesWatchTriggerSpec{Namespace: neighbour.Name, Type: "service", FunctionReference: lab.Ref(r.FunctionName)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Contains(t, r.WaitEvent("NotServed", "next-door").Message, "may watch only itself")

	neighbour.CreateService("newer")
	r.CreateService("afterwards")
	r.WaitCalls(1, cli.About("afterwards"))
	lab.Consistently(t, 2*time.Second, "no event from next door", func() error {
		if calls := r.CallsThat(cli.About(neighbour.Name)); len(calls) > 0 {
			return fmt.Errorf("the function was sent %s", calls[0].Body)
		}
		return nil
	})
}

func TestKafkaTriggers(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		r := c.CreateRecorder()
		q := r.Subscribe()
		sent := []string{"order 1", "order 2", "order 3"}
		for _, text := range sent {
			q.Send(text)
		}
		var received []string
		for _, call := range r.WaitCalls(len(sent), cli.About("order")) {
			received = append(received, call.Body)
		}
		assert.Equal(t, sent, received)
		lab.Eventually(t, "a reply to each message", func() error {
			want := int64(len(sent) + len(r.CallsThat(cli.About("probe"))))
			got, err := q.GetOffset(q.Replies, 0, sarama.OffsetNewest)
			if err == nil && got != want {
				return fmt.Errorf("%d replies to %d messages", got, want)
			}
			return err
		})
	})
}

// KEDA's CRDs judge the objects. Neither its operator nor a connector runs.
func TestKEDATriggers(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		name := c.Named("queue")
		c.CreateEnvironment(0)
		function := c.CreateFunction("consumer", "text", "--executortype", "newdeploy", "--minscale", "0", "--maxscale", "1")
		c.PutSecret(name, "amqp://broker")
		c.Run("mqtrigger", "create", "--name", name, "--function", function, "--mqtype", "rabbitmq", "--mqtkind", "keda",
			"--topic", "orders", "--metadata", "queueName=orders", "--secret", name, "--maxreplicacount", "7")

		made := []string{"deployment/" + name, "scaledobject/" + name, "triggerauthentication/" + name + "-auth-trigger"}
		c.WaitObjects(len(made), made...)
		field := func(object, path string) string {
			return lab.Run(t, "kubectl", "get", "-n", c.Name, object, "-o", "jsonpath="+path)
		}
		assert.Equal(t, "http://router."+lab.FissionNamespace()+c.FunctionPath(function),
			field(made[0], `{.spec.template.spec.containers[0].env[?(@.name=="HTTP_ENDPOINT")].value}`))
		assert.Equal(t, fmt.Sprintf("%s 7 rabbitmq orders %[1]s-auth-trigger", name), field(made[1],
			"{.spec.scaleTargetRef.name} {.spec.maxReplicaCount} {.spec.triggers[0].type} {.spec.triggers[0].metadata.queueName} {.spec.triggers[0].authenticationRef.name}"))
		assert.Equal(t, name+" value", field(made[2], "{.spec.secretTargetRef[0].name} {.spec.secretTargetRef[0].key}"))

		c.Run("mqtrigger", "update", "--name", name, "--maxreplicacount", "9")
		lab.Run(t, "kubectl", "wait", "-n", c.Name, made[1], "--for=jsonpath={.spec.maxReplicaCount}=9", "--timeout="+lab.Timeout.String())

		if c.Managed() {
			lab.Apply(t, fmt.Sprintf(`{"apiVersion":"keda.sh/v1alpha1","kind":"TriggerAuthentication","metadata":{"namespace":%q,"name":"users-own"},"spec":{}}`, c.Name))
			c.Unlabel()
			c.WaitObjects(0, made...)
			c.WaitCondition(lab.Provisioned, "", "")
			c.WaitObjects(2, "messagequeuetrigger/"+name, "triggerauthentication/users-own")
			c.Label()
			c.WaitObjects(len(made), made...)
		}
		c.Run("mqtrigger", "delete", "--name", name)
		c.WaitObjects(0, made...)
	})
}

func TestCanaryConfigs(t *testing.T) {
	cli.InStaticAndManaged(t, func(t *testing.T, c cli.User) {
		c.CreateEnvironment(0)
		create := func(name, code string) string {
			return c.CreateFunction(name, code, "--executortype", "newdeploy", "--minscale", "1")
		}
		old, sound, broken := create("old", "old"), create("sound", "sound"), create("broken", lab.Fail)
		lab.WaitForwarded(t, c.FunctionPath(old), "old")
		lab.WaitForwarded(t, c.FunctionPath(sound), "sound")
		c.WaitOutput("failed", "function", "test", "--name", broken)

		for _, candidate := range []string{sound, broken} {
			c.Run("httptrigger", "create", "--name", candidate, "--url", "/"+candidate,
				"--function", old, "--weight", "50", "--function", candidate, "--weight", "50")
			lab.Steady(t, "/"+candidate, "")
		}
		for _, candidate := range []string{sound, broken} {
			// Without a sample of each counter a round would take the failures for none.
			counter := map[string]string{sound: "calls", broken: "errors"}[candidate]
			lab.WaitQuery(t, fmt.Sprintf(`fission_function_%s_total{function_name=%q,path="/%[2]s"}`, counter, candidate))
			c.Run("canary", "create", "--name", candidate, "--httptrigger", candidate, "--oldfunction", old, "--newfunction", candidate,
				"--increment-step", "25", "--increment-interval", "5s", "--failure-threshold", "10")
		}

		c.WaitCanary(sound, fv1.CanaryConfigStatusSucceeded, map[string]int{old: 0, sound: 100})
		c.WaitCanary(broken, fv1.CanaryConfigStatusFailed, map[string]int{old: 100, broken: 0})
	})
}
