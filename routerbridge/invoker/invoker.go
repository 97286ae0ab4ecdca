// Package invoker calls the functions of managed namespaces as Fission's router would. Package routerbridge gives it a
// request and its matched trigger, and it gets the function's address from executorclient. It handles authentication,
// headers, the path, timeouts, retries, metrics and spans. Differential tests compare it with the stock router.
package invoker

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/routerbridge/executorclient"
)

const stopTimeout = 2 * time.Second

// errFunctionGone has the text with which Fission's router answers a trigger whose function is missing.
var errFunctionGone = errors.New("404 page not found")

// Route is what a request has matched.
type Route struct {
	Namespace string
	// Trigger is nil for a call to a function's own path, and Function is set only then.
	Trigger  *fission.HTTPTrigger
	Function string
	// Template is the path as Fission's metrics name it, and Variables are its values in this request.
	Template  string
	Variables map[string]string
	// BeforeReply, if set, hears the outcome before the reply begins. If the request has not been
	// sent, it can return false to have nothing written, and then try again.
	BeforeReply func(Outcome) bool
}

// Outcome says how far a call got.
type Outcome int

// The outcomes.
const (
	// Refused is a call that the platform did not take, or for which it found no executor.
	Refused Outcome = iota
	// Stranded is a call whose caller gave up while no executor ran.
	Stranded
	// CannotRun is a call to a function that is missing or does not start, or that lacks its token.
	CannotRun
	// Unreachable is a call to an address that accepted no connection.
	Unreachable
	// Unanswered is a call that was sent, and then timed out or lost its connection.
	Unanswered
	// Answered is a call to which the function replied.
	Answered
)

// Options is what an Invoker works with.
type Options struct {
	Config   Config
	Executor *executorclient.Client
	// Function finds the latest version of a Function.
	Function func(namespace, name string) (*fission.Function, bool)
	Tracing  Tracing
}

// Invoker is safe for concurrent use.
type Invoker struct {
	Options
	metrics *metrics

	mu sync.RWMutex
	// functions caches the Functions that have been called since they last changed.
	functions map[types.NamespacedName]*function
}

// function is one version of a Function, with what is kept between its calls.
type function struct {
	*fission.Function
	source      *executorclient.Source
	connections connections
}

// New makes an Invoker.
func New(options Options) *Invoker {
	return &Invoker{Options: options, metrics: newMetrics(), functions: map[types.NamespacedName]*function{}}
}

// Metrics returns the same metrics that Fission's router exports.
func (i *Invoker) Metrics() prometheus.Gatherer { return i.metrics.registry }

// Invoke answers a request.
func (i *Invoker) Invoke(w http.ResponseWriter, r *http.Request, route Route) Outcome {
	c := &call{Invoker: i, route: route, request: r}
	c.startSpan()
	defer c.endSpan()
	if !isWebSocket(r) {
		defer i.metrics.beginRequest(route, r.Method).end(&c.status)
	}
	status, err := i.Config.authenticate(r)
	if err == nil {
		if c.function = i.find(route.Namespace, pickFunction(route)); c.function != nil {
			c.proxy(w)
			return c.outcome
		}
		status, err = http.StatusNotFound, errFunctionGone
	}
	if c.status = status; c.conclude(CannotRun) {
		http.Error(w, err.Error(), status)
	}
	return c.outcome
}

// pickFunction returns the function to call, chosen at random by weight if the trigger has weights.
func pickFunction(route Route) string {
	if route.Trigger == nil {
		return route.Function
	}
	reference := route.Trigger.Spec.Function
	if reference.Type != fission.ByWeights {
		return reference.Name
	}
	var picked string
	var total float64
	for name, weight := range reference.Weights {
		total += float64(weight)
		if total == 0 || rand.Float64()*total < float64(weight) { //nolint:gosec // It only spreads load.
			picked = name
		}
	}
	return picked
}

// find returns nil if the Function does not exist.
func (i *Invoker) find(namespace, name string) *function {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	i.mu.RLock()
	f := i.functions[key]
	i.mu.RUnlock()
	if f != nil {
		return f
	}

	// Reading under the lock keeps an old version from being stored after FunctionChanged has dropped it.
	i.mu.Lock()
	defer i.mu.Unlock()
	if f = i.functions[key]; f != nil {
		return f
	}
	object, found := i.Function(namespace, name)
	if !found {
		return nil
	}
	i.functions[key] = &function{
		Function: object, source: i.Executor.Source(identify(object)), connections: connections{keepAlive: object.Annotations[keepAliveAnnotation] == "true"},
	}
	return i.functions[key]
}

func identify(f *fission.Function) slots.Function {
	return slots.Function{Namespace: f.Namespace, Name: f.Name, UID: f.UID}
}

// Trim drops what only the executor reads of a Function.
func Trim(f *fission.Function) {
	f.Labels, f.OwnerReferences = nil, nil
	maps.DeleteFunc(f.Annotations, func(key, _ string) bool { return key != keepAliveAnnotation })
	f.Spec = fission.FunctionSpec{Environment: f.Spec.Environment, TimeoutSeconds: f.Spec.TimeoutSeconds}
}

// FunctionChanged sends further calls to the Function's new version. after is nil if it was deleted.
func (i *Invoker) FunctionChanged(before, after *fission.Function) {
	if after != nil && after.ResourceVersion == before.ResourceVersion {
		return // A relist also reports unchanged objects.
	}
	key := types.NamespacedName{Namespace: before.Namespace, Name: before.Name}
	i.mu.Lock()
	delete(i.functions, key)
	i.mu.Unlock()
	if after == nil || after.UID != before.UID {
		i.Executor.Close(before.UID)
	}
	if after == nil {
		i.metrics.dropFunction(before.Namespace, before.Name)
	}
}

// TriggerChanged drops the series of a path that the trigger no longer has. after is nil if it was deleted.
func (i *Invoker) TriggerChanged(before, after *fission.HTTPTrigger) {
	if after == nil || after.Spec.Path() != before.Spec.Path() {
		i.metrics.dropPath(before.Namespace, before.Spec.Path())
	}
}

// NamespaceRemoved drops the series of a namespace that is no longer served.
func (i *Invoker) NamespaceRemoved(namespace string) { i.metrics.dropNamespace(namespace) }

// Stop returns all slots to the executor, which would otherwise count their pods as busy. Call it after the last Invoke.
func (i *Invoker) Stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	i.Executor.Stop(ctx)
}
