package router

import (
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge"
	"nswatcher/routerbridge/routes"
)

const (
	callerAddress = "192.0.2.1"
	functionOfA   = "/fission-function/a/f"
)

func strictSettings() settings.Settings {
	s := settings.Default()
	s.Isolation = settings.StrictIsolation
	return s
}

func callerPod(namespace, account string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, UID: types.UID(namespace + account), CreationTimestamp: metav1.Now()},
		Spec:       corev1.PodSpec{ServiceAccountName: account},
		Status:     corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: callerAddress}}},
	}
}

// callersKnowing has listed these pods, and has the function f in the namespaces a, b, default and static.
func callersKnowing(pods ...*corev1.Pod) *callers {
	table := routes.NewTable(routes.Rules{Routes: settings.Default().Routes}, func(string) {})
	for _, namespace := range []string{"a", "b", "default"} {
		table.SetNamespace(namespace, routes.Namespace{State: routes.Managed})
		table.SetFunction(namespace, "f", "uid")
	}
	table.SetNamespace("static", routes.Namespace{State: routes.Static})
	table.SetFunction("static", "f", "uid")
	known := &podsByAddress{pods: map[string][]*corev1.Pod{}}
	for _, pod := range pods {
		trimCaller(pod)
		known.observe(nil, pod)
	}
	c := &callers{live: settings.NewLive(strictSettings()), fissionNamespace: "fission", owner: routerbridge.New(table, nil, "").OwnerOf}
	c.pods.Store(known)
	return c
}

// callThrough calls a function that answers with a redirect.
func callThrough(c *callers, target string) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(http.MethodGet, target, nil), httptest.NewRecorder()
	request.RemoteAddr = net.JoinHostPort(callerAddress, "40000")
	c.guard(http.RedirectHandler("/fission-function/b/f", http.StatusFound)).ServeHTTP(reply, request)
	return reply
}

func TestWhoMayCallAFunctionWithoutATrigger(t *testing.T) {
	onTheHost := callerPod("a", "default")
	onTheHost.Spec.HostNetwork = true
	for name, c := range map[string]struct {
		pod     *corev1.Pod
		target  string
		allowed bool
	}{
		"its own namespace":         {callerPod("a", "default"), functionOfA + "/more", true},
		"a neighbour":               {callerPod("b", "default"), functionOfA, false},
		"a neighbour that encodes":  {callerPod("b", "default"), "/%66ission-function%2Fa/f", false},
		"a neighbour, by a trigger": {callerPod("b", "default"), "/a/f", true},
		"the timer":                 {callerPod("fission", "fission-timer"), functionOfA, true},
		"the watcher":               {callerPod("fission", "fission-kubewatcher"), functionOfA, true},
		"the Kafka consumer":        {callerPod("fission", "fission-kafka"), functionOfA, true},
		"the timer's namesake":      {callerPod("b", "fission-timer"), functionOfA, false},
		"the router itself":         {callerPod("fission", "fission-router"), functionOfA, false},
		"a pod on the host":         {onTheHost, functionOfA, false},
		"no pod":                    {&corev1.Pod{}, functionOfA, false},
		"default, from default":     {callerPod("default", "default"), "/fission-function/f", true},
		"default, from a namespace with the function's name": {callerPod("f", "default"), "/fission-function/f/more", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			wanted := map[bool]int{true: http.StatusFound, false: http.StatusForbidden}[c.allowed]
			assert.Equal(t, wanted, callThrough(callersKnowing(c.pod), c.target).Code, name)
		})
	}
}

func TestAFunctionCannotRedirectATimer(t *testing.T) {
	assert.Empty(t, callThrough(callersKnowing(callerPod("fission", "fission-timer")), functionOfA).Header().Get("Location"))
	assert.NotEmpty(t, callThrough(callersKnowing(callerPod("a", "default")), functionOfA).Header().Get("Location"))
}

func TestAnAddressBelongsToItsNewestPodOnceThatIsReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := callerPod("b", "default")
		c := callersKnowing(old)
		time.AfterFunc(time.Second, func() {
			c.pods.Load().observe(nil, callerPod("a", "default"))
			c.changed.Broadcast()
		})
		assert.Equal(t, http.StatusFound, callThrough(c, functionOfA).Code)
		assert.Equal(t, http.StatusForbidden, callThrough(c, "/fission-function/b/f").Code)

		c.pods.Load().observe(old, nil)
		assert.Equal(t, http.StatusFound, callThrough(c, functionOfA).Code)
		c.pods.Load().observe(callerPod("a", "default"), nil)
		assert.Empty(t, c.pods.Load().pods)
	})
}

func TestUnknownCallersWaitOnlyUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := callersKnowing()
		for range c.live.Get().Routes.MaxHeld {
			go callThrough(c, functionOfA)
		}
		synctest.Wait()
		start := time.Now()
		assert.Equal(t, http.StatusForbidden, callThrough(c, functionOfA).Code)
		assert.Zero(t, time.Since(start))
		time.Sleep(2 * newPodTimeout)
		assert.Zero(t, c.waiting.Load())
	})
}

func TestWithoutAListOfPodsNoCallerPassesUntilIsolationIsOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := callersKnowing()
		c.pods.Store(nil)
		assert.Equal(t, http.StatusServiceUnavailable, callThrough(c, functionOfA).Code)
		open := settings.Default()
		open.Isolation = settings.NoIsolation
		c.live.Set(open)
		assert.Equal(t, http.StatusFound, callThrough(c, functionOfA).Code)
	})
}

func TestIsolationRefusesATriggerThatAddsAHostToANeighboursPath(t *testing.T) {
	reason := func(s settings.Settings) string {
		trigger := &fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "b", Name: "taker"}, Spec: fission.HTTPTriggerSpec{
			Host: "shop.example.com", RelativeURL: "/a/f", Method: http.MethodGet, Function: fission.FunctionReference{Type: fission.ByName, Name: "f"},
		}}
		return routes.Load(routes.Rules{Routes: s.RoutesInForce()}, map[string]routes.Namespace{"b": {State: routes.Managed}},
			[]*fission.HTTPTrigger{trigger}, []*fission.Function{{ObjectMeta: metav1.ObjectMeta{Namespace: "b", Name: "f"}}}).Verdicts("b")[0].Reason
	}
	s := settings.Default()
	assert.Empty(t, reason(s))
	s.Isolate.Routes = new(true)
	assert.Equal(t, reasons.RouteOutsideConfinement, reason(s), "that part alone")

	s = strictSettings()
	assert.Equal(t, reasons.RouteOutsideConfinement, reason(s))
	s.Isolate.Routes = new(false)
	assert.Empty(t, reason(s), "all but that part")
	s.Routes.Confine = true
	assert.Equal(t, reasons.RouteOutsideConfinement, reason(s), "routes.confine still holds")
}

func TestWhatEachLevelOfIsolationClosesToANeighbour(t *testing.T) {
	const static = "/fission-function/static/f"
	for name, c := range map[string]struct {
		address, target  string
		isRelayed        bool
		standard, strict bool
	}{
		"a managed function": {address: callerAddress, target: functionOfA},
		"a missing function": {address: callerAddress, target: "/fission-function/a/missing"},
		"a forged event":     {address: callerAddress, target: functionOfA, isRelayed: true},
		"a static function":  {address: callerAddress, target: static, standard: true},
		"a port-forward":     {address: "127.0.0.1", target: functionOfA, standard: true, strict: true},
		"Istio's proxy":      {address: "127.0.0.6", target: functionOfA, standard: true},
	} {
		for level, allowed := range map[settings.Isolation]bool{settings.NoIsolation: true, settings.StandardIsolation: c.standard, settings.StrictIsolation: c.strict} {
			synctest.Test(t, func(t *testing.T) {
				known, s := callersKnowing(callerPod("b", "default")), settings.Default()
				s.Isolation = level
				known.live.Set(s)
				request, reply := httptest.NewRequest(http.MethodGet, c.target, nil), httptest.NewRecorder()
				request.RemoteAddr = net.JoinHostPort(c.address, "40000")
				if c.isRelayed {
					delivery.Address(request, "a")
				}
				known.guard(http.NotFoundHandler()).ServeHTTP(reply, request)
				assert.Equal(t, allowed, reply.Code != http.StatusForbidden, "%s under %s", name, level)
			})
		}
	}
}
