package executor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"nswatcher/agent/executor/template"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/api/names"
	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/lease"
	"nswatcher/internal/lifecycle"
	"nswatcher/internal/mirror"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge/executorclient"
)

const home = "team"

var hello = slots.Function{Namespace: home, Name: "hello", UID: "hello-uid"}

// world is a managed namespace with an Environment and a Package, an executor, and the fetchers of all pods.
type world struct {
	t                  *testing.T
	api                *apiServer
	apiPipes, fetchers *pipeServer
	routers            []*router
	podCount           int
	leader             *leader
	live               *settings.Live
	annotations        map[string]string
	version            atomic.Int64

	mu        sync.Mutex
	executors map[string]*pipeServer
	events    []string
	// loads has the address of each fetcher that was asked to load a function. onLoad, if set, returns the fetcher's error.
	loads  []string
	onLoad func() string
}

type leader struct {
	*Executor
	holder   executorclient.Holder
	shutDown func()
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, live: settings.NewLive(settings.Default()), api: &apiServer{objects: map[storeKey]*unstructured.Unstructured{}}, executors: map[string]*pipeServer{}}
		w.apiPipes, w.fetchers = servePipes(t, w.api), servePipes(t, http.HandlerFunc(w.serveFetcher))
		usual := fetcherClient.Transport
		fetcherClient.Transport = &http.Transport{DisableKeepAlives: true, DialContext: w.fetchers.dial}
		defer func() { fetcherClient.Transport = usual }()
		w.create("environments", "python", `{"spec":{"version":3,"poolsize":3,"runtime":{"image":"python"}}}`)
		w.create("packages", "code", `{"spec":{"deployment":{"literal":"b25l"}},"status":{"buildstatus":"succeeded"}}`)
		w.lead()
		defer func() { w.leader.shutDown() }()
		test(t, w)
	})
}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	m.Run()
}

// pass lets time go by, and then waits until nothing more happens.
func pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (w *world) AnnotatedEventf(_ runtime.Object, _ map[string]string, _, reason, _ string, _ ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, reason)
}

func (w *world) reasons() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.events)
}

func (w *world) loaded() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.loads)
}

func (w *world) setOnLoad(onLoad func() string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onLoad = onLoad
}

func (w *world) serveFetcher(reply http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/specialize" {
		return
	}
	w.mu.Lock()
	onLoad := w.onLoad
	w.loads = append(w.loads, r.Host)
	w.mu.Unlock()
	if onLoad != nil {
		if failure := onLoad(); failure != "" {
			http.Error(reply, failure, http.StatusInternalServerError)
		}
	}
}

// lead starts an executor. The last one must have been shut down.
func (w *world) lead() {
	name := fmt.Sprintf("executor-%d", len(w.executors))
	config := &rest.Config{
		Host: "http://api", QPS: -1, Transport: &http.Transport{DialContext: w.apiPipes.dial}, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
	}
	client := kubernetes.NewForConfigOrDie(config)
	e := &Executor{metrics: newMetrics(), tokens: newRouterTokens(client, "fission"), Dependencies: Dependencies{
		Pod: sidecar.Pod{Name: name, Namespace: "fission", UID: name}, Serving: fission.BySidecars, Client: client, Config: config,
		Live: w.live, Reporter: report.Reporter{Recorder: w}, Namespaces: lifecycle.NewNamespaces(settings.Default(), "fission"), Tasks: &sidecar.Tasks{},
		Lease: lease.New(lease.Options{
			Client: client, Namespace: "fission", Name: "executor", Pod: name, Beat: func() heartbeat.Beat { return heartbeat.Beat{} }, Changed: func() {},
		}),
	}}
	require.NoError(w.t, e.watch())
	w.showNamespace(e)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	mirrors := []mirror.Source{e.Functions, e.Environments, e.Packages, e.Deployments, e.Pods, e.services, e.autoscalers, e.fissionPods}
	for _, source := range mirrors {
		running.Go(func() { source.Run(ctx) })
	}
	mirror.AwaitSync(ctx, mirrors...)
	running.Go(func() { e.Lease.Run(ctx) })
	running.Go(func() { e.Lease.WhileLeader(ctx, e.lead) })
	synctest.Wait()

	w.leader = &leader{Executor: e, holder: executorclient.Holder{Address: name, UID: name}, shutDown: func() {
		e.stop(ctx)
		cancel()
		running.Wait()
	}}
	w.mu.Lock()
	w.executors[name] = servePipes(w.t, http.HandlerFunc(e.acceptRouter))
	w.mu.Unlock()
	for _, r := range w.routers {
		r.SetHolder(w.leader.holder)
	}
	synctest.Wait()
}

type router struct {
	*executorclient.Client
	t *testing.T
	// cutOff ends the router's stream for good, and leaves its slots with it.
	cutOff context.CancelFunc
}

// addRouter starts a router's pod, whose sidecar connects to the leader.
func (w *world) addRouter() *router {
	name := fmt.Sprintf("router-%d", len(w.routers))
	w.change(http.MethodPost, storeKey{"pods", "fission", name}, string(encode(corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Labels: map[string]string{fission.SvcLabel: fission.Router.Svc}},
		Status:     corev1.PodStatus{InitContainerStatuses: []corev1.ContainerStatus{runningContainer(names.Product, name)}},
	})))
	return w.connect("fission:" + fission.Router.Account() + " " + slots.Audience + " " + name)
}

func (w *world) connect(token string) *router {
	ctx, cancel := context.WithCancel(w.t.Context())
	r := &router{Client: executorclient.New(func() ([]byte, error) { return []byte(token), nil }), t: w.t, cutOff: cancel}
	r.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		w.mu.Lock()
		server := cmp.Or(w.executors[address], w.fetchers)
		w.mu.Unlock()
		return server.dial(ctx, network, address)
	}
	r.SetHolder(w.leader.holder)
	go r.Run(ctx)
	w.routers = append(w.routers, r)
	synctest.Wait()
	return r
}

// call is a call to the function hello. Its loan and err are set once done is closed.
type call struct {
	t     *testing.T
	done  chan struct{}
	loan  executorclient.Loan
	err   error
	leave context.CancelFunc
}

// begin returns when the call has its slot, or has to wait for time to pass or for the cluster to change.
func (r *router) begin() *call {
	ctx, leave := context.WithCancel(r.t.Context())
	c := &call{t: r.t, done: make(chan struct{}), leave: leave}
	go func() {
		defer close(c.done)
		c.loan, c.err = r.Source(hello).Borrow(ctx, time.Minute, func() string { return "" })
	}()
	synctest.Wait()
	return c
}

func (c *call) isWaiting() bool {
	select {
	case <-c.done:
		return false
	default:
		return true
	}
}

func (c *call) address() string {
	c.t.Helper()
	<-c.done
	require.NoError(c.t, c.err)
	synctest.Wait()
	return c.loan.Address
}

// end waits for the slot, gives it back, and returns its address.
func (c *call) end() string {
	c.t.Helper()
	address := c.address()
	c.loan.Free()
	c.loan.End()
	synctest.Wait()
	return address
}

func (c *call) refusal() slots.Cause {
	c.t.Helper()
	<-c.done
	var refused *executorclient.RefusedError
	require.ErrorAs(c.t, c.err, &refused)
	synctest.Wait()
	return refused.Cause
}

// addFunction creates hello. fields are more members of its spec, each with a comma before it.
func (w *world) addFunction(fields string) {
	w.create("functions", hello.Name, `{"metadata":{"uid":"hello-uid"},"spec":{"environment":{"namespace":"team","name":"python"},
		"package":{"packageref":{"namespace":"team","name":"code"}}`+fields+`}}`)
}

func runningContainer(name, id string) corev1.ContainerStatus {
	return corev1.ContainerStatus{Name: name, ContainerID: id, Ready: true, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}
}

func (w *world) deployment(executorType string) appsv1.Deployment {
	w.t.Helper()
	for _, deployment := range stored[appsv1.Deployment](w, "deployments") {
		if deployment.Labels[fission.ExecutorTypeLabel] == executorType {
			return deployment
		}
	}
	require.FailNow(w.t, "there is no Deployment", executorType)
	return appsv1.Deployment{}
}

// addPod makes a ready pod from a Deployment's template, and returns its name and its runtime's address.
func (w *world) addPod(executorType string, edits ...func(*corev1.Pod)) (name, address string) {
	w.podCount++
	name = fmt.Sprintf("pod-%d", w.podCount)
	pod := &corev1.Pod{ObjectMeta: w.deployment(executorType).Spec.Template.ObjectMeta, Status: corev1.PodStatus{
		PodIP: fmt.Sprintf("192.0.2.%d", w.podCount), Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
		ContainerStatuses: []corev1.ContainerStatus{runningContainer("python", "container-of-"+name), runningContainer(template.FetcherContainer, "fetcher")},
	}}
	for _, edit := range edits {
		edit(pod)
	}
	w.create("pods", name, string(encode(pod)))
	return name, net.JoinHostPort(pod.Status.PodIP, "8888")
}

func (w *world) addPoolPod(edits ...func(*corev1.Pod)) (name, address string) {
	return w.addPod(fission.PoolExecutor, edits...)
}

// warm has a new pool pod specialized by a call, which ends.
func (w *world) warm(r *router) (name, address string) {
	w.t.Helper()
	name, address = w.addPoolPod()
	require.Equal(w.t, address, r.begin().end())
	return name, address
}

func (w *world) hasPod(name string) bool {
	_, found := stored[corev1.Pod](w, "pods")[name]
	return found
}

func (w *world) showNamespace(e *Executor) {
	e.Namespaces.Observe(nil, &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{Name: home, Labels: settings.Default().Labels(), Annotations: w.annotations, ResourceVersion: strconv.FormatInt(w.version.Add(1), 10)},
		Status:     corev1.NamespaceStatus{Conditions: []corev1.NamespaceCondition{{Type: condition.Provisioned, Status: corev1.ConditionTrue, Reason: "Provisioned"}}},
	})
}

// annotate replaces the Namespace's annotations with one.
func (w *world) annotate(key, value string) {
	w.annotations = map[string]string{key: value}
	w.showNamespace(w.leader.Executor)
	synctest.Wait()
}
