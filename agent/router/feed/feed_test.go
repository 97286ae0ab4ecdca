package feed

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/mux"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
	"nswatcher/routerbridge"
)

const patience = 30 * time.Second

// rig has a feed, and a router that reads it through client-go's informers and rebuilds as Fission's does.
type rig struct {
	table     *routerbridge.Table
	feed      *Feed
	triggers  *mirror.Mirror[*fission.HTTPTrigger]
	functions *mirror.Mirror[*Function]

	stale      atomic.Bool
	rebuilding sync.Mutex
	routes     *mux.Router

	// slowFunctions is locked to keep the watch of functions behind that of triggers.
	slowFunctions sync.Mutex
	known         atomic.Pointer[[]*Function]
	version       int
}

type slowWriter struct {
	http.ResponseWriter
	gate *sync.Mutex
}

func (w slowWriter) FlushError() error {
	w.gate.Lock()
	defer w.gate.Unlock()
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func watchOf[Spec any](t *testing.T, r *rig, kind fission.Kind[Spec], handler http.Handler) *mirror.Mirror[*fission.Object[Spec]] {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	client, err := kind.Client(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	m := mirror.New(mirror.Select(client, kind.Resource, "a", "", ""), &fission.Object[Spec]{}, nil)
	m.OnNamespaceChange(func(string) { r.stale.Store(true) })
	go m.Run(t.Context())
	return m
}

func newRig(t *testing.T) *rig {
	t.Helper()
	r := &rig{}
	r.known.Store(new([]*Function))
	router := httptest.NewUnstartedServer(r)
	r.table = routerbridge.NewTable(routerbridge.Rules{Routes: settings.Default().Routes}, func(string) { r.feed.Notify() })
	r.feed = New(Options{
		Namespace: "a", Address: router.Listener.Addr().String(), Table: r.table,
		Functions: func(string) []*Function { return slices.Clone(*r.known.Load()) },
	})
	api := r.feed.Rule(http.NotFoundHandler())
	r.triggers = watchOf(t, r, fission.HTTPTriggers, api)
	r.functions = watchOf(t, r, Functions, http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		api.ServeHTTP(slowWriter{w, &r.slowFunctions}, request)
	}))
	router.Start()
	t.Cleanup(router.Close)
	r.table.SetNamespace("a", routerbridge.Namespace{Standing: routerbridge.Managed})
	r.addFunction("fn")
	go r.feed.Run(t.Context())
	r.await(t)
	return r
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	r.rebuilding.Lock()
	defer r.rebuilding.Unlock()
	if r.stale.Swap(false) || r.routes == nil {
		r.rebuild()
	}
	r.routes.ServeHTTP(w, request)
}

func (r *rig) rebuild() {
	r.routes = mux.NewRouter()
	triggers := r.triggers.All()
	rand.Shuffle(len(triggers), func(i, j int) { triggers[i], triggers[j] = triggers[j], triggers[i] })
	for _, trigger := range triggers {
		if _, found := r.functions.Get("a", trigger.Spec.Function.Name); !found {
			continue
		}
		route := r.routes.NewRoute().Handler(http.NotFoundHandler())
		if trigger.Spec.Prefix != "" {
			route.PathPrefix(trigger.Spec.Prefix).Methods(trigger.Spec.Method).Host(trigger.Spec.Host)
		} else {
			route.Path(trigger.Spec.RelativeURL).Methods(trigger.Spec.Method)
		}
	}
}

func (r *rig) meta(name string) metav1.ObjectMeta {
	r.version++
	return metav1.ObjectMeta{Namespace: "a", Name: name, ResourceVersion: fmt.Sprint(r.version)}
}

func (r *rig) addFunction(name string) {
	function := &Function{ObjectMeta: r.meta(name), Spec: json.RawMessage(`{"unknown":"field"}`)}
	function.Labels = map[string]string{"kept": "true"}
	r.known.Store(new(append(slices.Clone(*r.known.Load()), function)))
	r.table.SetFunction("a", name, "uid")
}

func (r *rig) setTrigger(name, function string, spec fission.HTTPTriggerSpec) {
	spec.Method, spec.Function = http.MethodGet, fission.FunctionReference{Type: "name", Name: function}
	r.table.SetTrigger(&fission.HTTPTrigger{ObjectMeta: r.meta(name), Spec: spec})
}

func (r *rig) revision() routerbridge.Revision {
	snapshot, _ := r.table.Snapshot("a")
	return snapshot.Revision
}

func (r *rig) await(t *testing.T) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	require.NoError(t, r.feed.Await(ctx, r.revision()))
}

func (r *rig) has(trigger string) bool {
	_, found := r.triggers.Get("a", trigger)
	return found
}

func TestARouteIsLoadedOnlyOnceItsFunctionHasArrivedToo(t *testing.T) {
	r := newRig(t)
	r.slowFunctions.Lock()
	r.addFunction("new")
	r.setTrigger("t", "new", fission.HTTPTriggerSpec{RelativeURL: "/t"})
	assert.Never(t, func() bool { return r.feed.HasLoaded(r.revision()) }, 300*time.Millisecond, 5*time.Millisecond)
	r.slowFunctions.Unlock()
	r.await(t)

	assert.True(t, r.has("t"))
	function, found := r.functions.Get("a", "new")
	require.True(t, found)
	assert.JSONEq(t, `{"unknown":"field"}`, string(function.Spec))
	assert.Equal(t, "true", function.Labels["kept"])
}

func TestChangesAreSeenToLoadBesideCatchAlls(t *testing.T) {
	r := newRig(t)
	for i := range 3 {
		r.setTrigger(fmt.Sprint("all", i), "fn", fission.HTTPTriggerSpec{Prefix: "/", Host: fmt.Sprint("host", i)})
	}
	for i := range 40 {
		name := fmt.Sprint("t", i)
		r.setTrigger(name, "fn", fission.HTTPTriggerSpec{RelativeURL: "/" + name})
		r.await(t)
		require.True(t, r.has(name))
	}
}

func TestARefusedTriggerIsHiddenEvenIfItHasNotChanged(t *testing.T) {
	r := newRig(t)
	r.setTrigger("t", "fn", fission.HTTPTriggerSpec{RelativeURL: "/outside"})
	r.await(t)
	for _, confine := range []bool{true, false} {
		r.table.SetNamespace("a", routerbridge.Namespace{
			Standing: routerbridge.Managed, Annotations: map[string]string{routerbridge.ConfineAnnotation: fmt.Sprint(confine)},
		})
		r.await(t)
		assert.Equal(t, !confine, r.has("t"))
	}
	r.setTrigger("t", "fn", fission.HTTPTriggerSpec{RelativeURL: "/t/{x:(crash)}"})
	r.await(t)
	assert.False(t, r.has("t"))
}

func TestATriggerWithAnIngressIsSentASecondTime(t *testing.T) {
	r := newRig(t)
	r.setTrigger("t", "fn", fission.HTTPTriggerSpec{RelativeURL: "/t", CreateIngress: true})
	r.await(t)
	assert.Eventually(t, func() bool {
		trigger, _ := r.triggers.Get("a", "t")
		return trigger.ResourceVersion == fmt.Sprint(r.version, recheckedSuffix)
	}, patience, 10*time.Millisecond)
}

func TestWaitersLearnThatTheProcessHasEnded(t *testing.T) {
	f := New(Options{Namespace: "a", Table: routerbridge.NewTable(routerbridge.Rules{}, func(string) {})})
	ended, end := context.WithCancel(t.Context())
	end()
	f.Run(ended)
	assert.ErrorIs(t, f.AwaitReady(t.Context()), ErrEnded)
}
