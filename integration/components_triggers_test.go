package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
)

// recorder is a warm function that keeps its calls.
type recorder struct {
	fissionCLI
	function string
}

func (c fissionCLI) createRecorder() recorder {
	c.t.Helper()
	c.createEnvironment(0)
	function := c.createFunction("recorder", lab.Record, "--executortype", "newdeploy", "--minscale", "1")
	lab.WaitServed(c.t, c.functionPath(function), "recorded")
	return recorder{c, function}
}

func (r recorder) calls(wanted func(echo.Request) bool) []echo.Request {
	return slices.DeleteFunc(r.Calls(r.function), func(call echo.Request) bool { return !wanted(call) })
}

func (r recorder) waitCalls(atLeast int, wanted func(echo.Request) bool) []echo.Request {
	r.t.Helper()
	var calls []echo.Request
	lab.Eventually(r.t, fmt.Sprintf("%d calls", atLeast), func() error {
		if calls = r.calls(wanted); len(calls) < atLeast {
			return fmt.Errorf("there were %d", len(calls))
		}
		return nil
	})
	return calls
}

func isTick(call echo.Request) bool { return call.Header.Get("X-Fission-Timer-Name") != "" }

func TestTimeTriggers(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		const period = 2 * time.Second
		r := c.createRecorder()
		assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "timer"), c.Name), "a shard with no work")
		c.run("timetrigger", "create", "--name", c.named("tick"), "--function", r.function, "--cron", "@every "+period.String(), "--method", "POST")
		r.waitCalls(1, isTick)
		shards := lab.Shards(t, lab.ComponentPod(t, "timer"), c.Name)

		for range 2 {
			other := newFissionCLI(t, lab.Managed(t))
			other.run("timetrigger", "create", "--name", "yearly", "--function", "absent", "--cron", "@yearly")
			other.waitShard("timer")
			other.Unlabel()
			other.waitShards("timer", 0)
		}

		ticks := r.waitCalls(len(r.calls(isTick))+5, isTick)
		elapsed := ticks[len(ticks)-1].Time.Sub(ticks[0].Time)
		assert.InDelta(t, float64(elapsed)/float64(period), len(ticks)-1, 0.99, "%d ticks in %s", len(ticks), elapsed)
		assert.Equal(t, shards, lab.Shards(t, lab.ComponentPod(t, "timer"), c.Name))
	})
}

func (c fissionCLI) createService(name string) (remove func()) {
	c.t.Helper()
	services := lab.Kube.CoreV1().Services(c.Name)
	_, err := services.Create(c.t.Context(), &corev1.Service{ObjectMeta: c.Meta(name), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	remove = func() { _ = services.Delete(context.Background(), name, metav1.DeleteOptions{}) }
	c.t.Cleanup(remove)
	return remove
}

func callsAbout(text string) func(echo.Request) bool {
	return func(call echo.Request) bool { return strings.Contains(call.Body, text) }
}

func TestWatchTriggers(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		r := c.createRecorder()
		c.run("watch", "create", "--name", c.named("watch"), "--function", r.function, "--type", "service")
		// With an old etcd the API server starts such a watch only once a Service has changed.
		c.createService(c.named("probe"))
		lab.Eventually(t, "the watch to start", func() error {
			lab.Run(t, "kubectl", "annotate", "--overwrite", "-n", c.Name, "service", c.named("probe"), "at="+time.Now().String())
			if len(r.calls(callsAbout(c.named("probe")))) == 0 {
				return errors.New("the function has heard nothing")
			}
			return nil
		})

		remove := c.createService(c.named("watched"))
		r.waitCalls(1, callsAbout(c.named("watched")))
		remove()
		var events []string
		for _, call := range r.waitCalls(2, callsAbout(c.named("watched"))) {
			events = append(events, call.Header.Get("X-Kubernetes-Event-Type")+" "+call.Header.Get("X-Kubernetes-Object-Type"))
		}
		assert.Equal(t, []string{"ADDED Service", "DELETED Service"}, events)

		if c.managed() {
			requireNoWatchOfANeighbour(t, r)
		}
	})
}

func requireNoWatchOfANeighbour(t *testing.T, r recorder) {
	t.Helper()
	neighbour := newFissionCLI(t, lab.Managed(t))
	neighbour.createService("private")
	_, err := lab.Fission.CoreV1().KubernetesWatchTriggers(r.Name).Create(t.Context(), &fv1.KubernetesWatchTrigger{
		ObjectMeta: r.Meta("next-door"),
		Spec:       fv1.KubernetesWatchTriggerSpec{Namespace: neighbour.Name, Type: "service", FunctionReference: lab.Ref(r.function)},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	assert.Contains(t, r.WaitEvent("NotServed", "next-door").Message, "may watch only itself")

	neighbour.createService("newer")
	r.createService("afterwards")
	r.waitCalls(1, callsAbout("afterwards"))
	lab.Consistently(t, 2*time.Second, "no event from next door", func() error {
		if calls := r.calls(callsAbout(neighbour.Name)); len(calls) > 0 {
			return fmt.Errorf("the function was sent %s", calls[0].Body)
		}
		return nil
	})
}

// queue is a Kafka trigger of a recorder. The broker is franz-go's kfake, which speaks Kafka's protocol but is not Kafka.
type queue struct {
	sarama.Client
	replies string
	send    func(text string)
}

// subscribe returns once a message has reached the function.
func (r recorder) subscribe() queue {
	t := r.t
	t.Helper()
	lab.StartKafka(t)
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	client, err := sarama.NewClient([]string{lab.KafkaAddress}, config)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	producer, err := sarama.NewSyncProducerFromClient(client)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, producer.Close()) })
	requests := r.named("requests")
	q := queue{Client: client, replies: r.named("replies"), send: func(text string) {
		_, _, err := producer.SendMessage(&sarama.ProducerMessage{Topic: requests, Value: sarama.StringEncoder(text)})
		require.NoError(t, err)
	}}

	r.run("mqtrigger", "create", "--name", r.named("queue"), "--function", r.function,
		"--mqtype", "kafka", "--mqtkind", "fission", "--topic", requests, "--resptopic", q.replies)
	// A new consumer group starts at the end of the topic.
	lab.Eventually(t, "the trigger to subscribe", func() error {
		if q.send("probe"); len(r.calls(callsAbout("probe"))) == 0 {
			return fmt.Errorf("no message of %s has arrived", requests)
		}
		return nil
	})
	return q
}

func TestKafkaTriggers(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		r := c.createRecorder()
		q := r.subscribe()
		sent := []string{"order 1", "order 2", "order 3"}
		for _, text := range sent {
			q.send(text)
		}
		var received []string
		for _, call := range r.waitCalls(len(sent), callsAbout("order")) {
			received = append(received, call.Body)
		}
		assert.Equal(t, sent, received)
		lab.Eventually(t, "a reply to each message", func() error {
			want := int64(len(sent) + len(r.calls(callsAbout("probe"))))
			got, err := q.GetOffset(q.replies, 0, sarama.OffsetNewest)
			if err == nil && got != want {
				return fmt.Errorf("%d replies to %d messages", got, want)
			}
			return err
		})
	})
}

// KEDA's CRDs judge the objects. Neither its operator nor a connector runs.
func TestKEDATriggers(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		name := c.named("queue")
		c.createEnvironment(0)
		function := c.createFunction("consumer", "text", "--executortype", "newdeploy", "--minscale", "0", "--maxscale", "1")
		c.putSecret(name, "amqp://broker")
		c.run("mqtrigger", "create", "--name", name, "--function", function, "--mqtype", "rabbitmq", "--mqtkind", "keda",
			"--topic", "orders", "--metadata", "queueName=orders", "--secret", name, "--maxreplicacount", "7")

		made := []string{"deployment/" + name, "scaledobject/" + name, "triggerauthentication/" + name + "-auth-trigger"}
		c.waitObjects(len(made), made...)
		field := func(object, path string) string {
			return lab.Run(t, "kubectl", "get", "-n", c.Name, object, "-o", "jsonpath="+path)
		}
		assert.Equal(t, "http://router."+lab.FissionNamespace()+c.functionPath(function),
			field(made[0], `{.spec.template.spec.containers[0].env[?(@.name=="HTTP_ENDPOINT")].value}`))
		assert.Equal(t, fmt.Sprintf("%s 7 rabbitmq orders %[1]s-auth-trigger", name), field(made[1],
			"{.spec.scaleTargetRef.name} {.spec.maxReplicaCount} {.spec.triggers[0].type} {.spec.triggers[0].metadata.queueName} {.spec.triggers[0].authenticationRef.name}"))
		assert.Equal(t, name+" value", field(made[2], "{.spec.secretTargetRef[0].name} {.spec.secretTargetRef[0].key}"))

		c.run("mqtrigger", "update", "--name", name, "--maxreplicacount", "9")
		lab.Run(t, "kubectl", "wait", "-n", c.Name, made[1], "--for=jsonpath={.spec.maxReplicaCount}=9", "--timeout="+lab.Timeout.String())

		if c.managed() {
			lab.Apply(t, fmt.Sprintf(`{"apiVersion":"keda.sh/v1alpha1","kind":"TriggerAuthentication","metadata":{"namespace":%q,"name":"users-own"},"spec":{}}`, c.Name))
			c.Unlabel()
			c.waitObjects(0, made...)
			c.WaitCondition(lab.Provisioned, "", "")
			c.waitObjects(2, "messagequeuetrigger/"+name, "triggerauthentication/users-own")
			c.Label()
			c.waitObjects(len(made), made...)
		}
		c.run("mqtrigger", "delete", "--name", name)
		c.waitObjects(0, made...)
	})
}

func TestCanaryConfigs(t *testing.T) {
	inStaticAndManaged(t, func(t *testing.T, c fissionCLI) {
		c.createEnvironment(0)
		create := func(name, code string) string {
			return c.createFunction(name, code, "--executortype", "newdeploy", "--minscale", "1")
		}
		old, sound, broken := create("old", "old"), create("sound", "sound"), create("broken", lab.Fail)
		lab.WaitServed(t, c.functionPath(old), "old")
		lab.WaitServed(t, c.functionPath(sound), "sound")
		c.waitOutput("failed", "function", "test", "--name", broken)

		for _, candidate := range []string{sound, broken} {
			c.run("httptrigger", "create", "--name", candidate, "--url", "/"+candidate,
				"--function", old, "--weight", "50", "--function", candidate, "--weight", "50")
			lab.Steady(t, "/"+candidate, "")
		}
		for _, candidate := range []string{sound, broken} {
			// Without a sample of each counter a round would take the failures for none.
			counter := map[string]string{sound: "calls", broken: "errors"}[candidate]
			lab.WaitQuery(t, fmt.Sprintf(`fission_function_%s_total{function_name=%q,path="/%[2]s"}`, counter, candidate))
			c.run("canary", "create", "--name", candidate, "--httptrigger", candidate, "--oldfunction", old, "--newfunction", candidate,
				"--increment-step", "25", "--increment-interval", "5s", "--failure-threshold", "10")
		}

		c.waitCanary(sound, fv1.CanaryConfigStatusSucceeded, map[string]int{old: 0, sound: 100})
		c.waitCanary(broken, fv1.CanaryConfigStatusFailed, map[string]int{old: 100, broken: 0})
	})
}

func (c fissionCLI) waitCanary(name, status string, weights map[string]int) {
	c.t.Helper()
	lab.Eventually(c.t, "canary "+name+" to be "+status, func() error {
		canary, err := lab.Fission.CoreV1().CanaryConfigs(c.Name).Get(c.t.Context(), name, metav1.GetOptions{})
		if err == nil && canary.Status.Status != status {
			return fmt.Errorf("it is %s", canary.Status.Status)
		}
		return err
	})
	trigger, err := lab.Fission.CoreV1().HTTPTriggers(c.Name).Get(c.t.Context(), name, metav1.GetOptions{})
	require.NoError(c.t, err)
	assert.Equal(c.t, weights, trigger.Spec.FunctionReference.FunctionWeights)
}
