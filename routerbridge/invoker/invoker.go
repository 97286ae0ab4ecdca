// Package invoker calls functions as Fission's router would. Package routerbridge gives it a
// request and its matched trigger, and it gets the function's address from executorclient or, in a static namespace,
// from fissionexecutor. It handles authentication, headers, the path, timeouts, retries, metrics and spans.
// Differential tests compare it with the stock router.
package invoker

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/api/slots"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy"
	"nswatcher/routerbridge/executorclient"
	"nswatcher/routerbridge/fissionexecutor"
)

const stopTimeout = 2 * time.Second

// Route is what a request has matched.
type Route struct {
	Namespace string
	// Trigger is nil for a call to a function's own path, and Function is set only then.
	Trigger  *fission.HTTPTrigger
	Function string
	// Template is the path as Fission's metrics name it, and Variables are its values in this request.
	Template  string
	Variables map[string]string
	// Admit, if set, can refuse a request that has been authenticated.
	Admit func() *proxy.Refusal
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
	// FissionExecutor serves the StaticNamespaces. If it is nil, their functions cannot be called.
	FissionExecutor  *fissionexecutor.Client
	StaticNamespaces []string
	// VerifyToken asks the Fission container about an Authorization header.
	VerifyToken func(ctx context.Context, authorization string) (isValid bool, _ error)
	// Function finds the latest version of a Function.
	Function func(namespace, name string) (*fission.Function, bool)
	Tracing  Tracing
}

// Invoker is safe for concurrent use.
type Invoker struct {
	Options
	metrics *metrics
	keys    *keyCheck

	mu sync.RWMutex
	// functions caches the Functions that have been called since they last changed.
	functions map[types.NamespacedName]*function
}

// function is one version of a Function, with what is kept between its calls.
type function struct {
	*fission.Function
	// A function has either a source or a static one.
	source      *executorclient.Source
	static      *fissionexecutor.Source
	connections connections
}

// New makes an Invoker.
func New(options Options) *Invoker {
	return &Invoker{Options: options, metrics: newMetrics(), keys: newKeyCheck(options.VerifyToken), functions: map[types.NamespacedName]*function{}}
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
	outcome, refusal := c.prepare()
	if refusal == nil {
		c.proxy(w)
	} else if c.status = refusal.Status; c.conclude(outcome) {
		refusal.ServeHTTP(w, c.request)
	}
	return c.outcome
}

// prepare checks the token first, so that a stranger neither learns of a suspension nor uses up a limit.
func (c *call) prepare() (Outcome, *proxy.Refusal) {
	if refusal := c.authenticate(c.request); refusal != nil {
		return CannotRun, refusal
	}
	if c.route.Admit != nil {
		if refusal := c.route.Admit(); refusal != nil {
			return Refused, refusal
		}
	}
	if c.function = c.find(c.route.Namespace, pickFunction(c.route)); c.function == nil {
		return CannotRun, proxy.NoFunction
	}
	return Answered, nil
}

// CanCallStatic reports whether Fission's executor can be asked for every function of a static route.
func (i *Invoker) CanCallStatic(route Route) bool {
	isKnown := func(name string) bool {
		f := i.find(route.Namespace, name)
		return f != nil && f.static != nil && f.Spec.Unreadable == ""
	}
	switch {
	case i.FissionExecutor == nil:
		return false
	case route.Trigger == nil || route.Trigger.Spec.Function.Type != fission.ByWeights:
		return isKnown(pickFunction(route))
	}
	for name := range route.Trigger.Spec.Function.Weights {
		if !isKnown(name) {
			return false
		}
	}
	return true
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
	f = &function{Function: object}
	if i.FissionExecutor != nil && slices.Contains(i.StaticNamespaces, namespace) {
		f.static = i.FissionExecutor.Source(object)
	} else {
		f.source, f.connections.keepAlive = i.Executor.Source(identify(object)), object.Annotations[keepAliveAnnotation] == "true"
	}
	i.functions[key] = f
	return f
}

func identify(f *fission.Function) slots.Function {
	return slots.Function{Namespace: f.Namespace, Name: f.Name, UID: f.UID}
}

// Trim drops what only the executor reads of a managed namespace's Function.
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

// TriggerRemoved drops the series of a path that a trigger has given up. remaining are the namespace's triggers.
func (i *Invoker) TriggerRemoved(gone *fission.HTTPTrigger, remaining []*fission.HTTPTrigger) {
	i.metrics.dropTrigger(gone, remaining)
}

// NamespaceRemoved drops the series of a namespace that is no longer served.
func (i *Invoker) NamespaceRemoved(namespace string) { i.metrics.dropNamespace(namespace) }

// Stop returns all slots to the executors, which would otherwise count their pods as busy. Call it after the last Invoke.
func (i *Invoker) Stop(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	if i.FissionExecutor != nil {
		stopping.Go(func() { i.FissionExecutor.Stop(ctx) })
	}
	i.Executor.Stop(ctx)
}
