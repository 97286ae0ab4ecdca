package router

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
	"nswatcher/internal/proxy"
	"nswatcher/internal/settings"
)

const (
	// newPodTimeout covers a pod that calls before the kubelet has reported its address.
	newPodTimeout = 2 * time.Second
)

var (
	callersUnknown = &proxy.Refusal{
		Status: http.StatusServiceUnavailable, IsBrief: true, Cause: proxy.Unavailable.Because("RouterLoading"),
		Text: "nswatcher: the router cannot list pods yet, so it cannot tell who calls",
	}
	callerForbidden = &proxy.Refusal{
		Status: http.StatusForbidden, Cause: proxy.Denied.Because("OtherNamespace"),
		Text: "nswatcher: " + fission.FunctionPath + " is open only to pods of the function's own namespace: call it through an HTTPTrigger",
	}
)

// triggerComponents may call functions in every namespace. The router is excluded, because a tenant's Service could
// point back at the router and so make it the caller.
var triggerComponents = []fission.Component{fission.Timer, fission.KubeWatcher, fission.Kafka}

// callers restricts /fission-function/ to Fission's trigger components, to pods in the function's own namespace, and to port-forwards.
// It identifies a caller by its pod IP, so functions and connectors need no changes.
type callers struct {
	live             *settings.Live
	fissionNamespace string
	// owner is routerbridge.Bridge.OwnerOf.
	owner func(*http.Request) (namespace string, isManaged bool)
	// pods is nil until the pods have been listed.
	pods    atomic.Pointer[podsByAddress]
	changed notify.Signal
	waiting atomic.Int64
}

func newCallers(d Dependencies, owner func(*http.Request) (string, bool)) *callers {
	c := &callers{live: d.Live, fissionNamespace: d.FissionNamespace, owner: owner}
	d.Tasks.Go(func(ctx context.Context) error {
		settings.While(ctx, d.Live, func(now settings.Settings) bool { return now.Isolated().FunctionPaths != settings.Off }, func(ctx context.Context, on bool) {
			if on {
				source := mirror.Select(d.Client.CoreV1().RESTClient(), "pods", "", "", "status.phase!=Succeeded,status.phase!=Failed")
				c.follow(ctx, mirror.New(source, &corev1.Pod{}, trimCaller))
			}
		})
		return nil
	})
	return c
}

func (c *callers) follow(ctx context.Context, pods *mirror.Mirror[*corev1.Pod]) {
	known := &podsByAddress{pods: map[string][]*corev1.Pod{}}
	pods.OnChange(func(before, after *corev1.Pod) {
		known.observe(before, after)
		c.changed.Broadcast()
	})
	go pods.Run(ctx)
	if mirror.AwaitSync(ctx, pods) {
		c.pods.Store(known)
		c.changed.Broadcast()
	}
	<-ctx.Done()
	c.pods.Store(nil)
}

func (c *callers) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		owner, isManaged := c.owner(r)
		address, _, _ := net.SplitHostPort(r.RemoteAddr)
		if owner == "" || c.isOpen(isManaged, address) {
			next.ServeHTTP(w, r)
			return
		}
		known := c.awaitPods(r.Context())
		if known == nil {
			callersUnknown.ServeHTTP(w, r)
			return
		}
		switch pod := c.allowedCaller(r.Context(), known, address, owner); {
		case pod == nil:
			callerForbidden.ServeHTTP(w, r)
		case c.isTriggerComponent(pod):
			next.ServeHTTP(noRedirects{w}, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isOpen reports whether anybody at the address may call the function.
func (c *callers) isOpen(isManaged bool, address string) bool {
	switch c.live.Get().Isolated().FunctionPaths {
	case settings.Everywhere:
		return proxy.IsPortForward(address)
	case settings.OutsideStatic:
		// Istio's proxy calls from a loopback address of its own, which hides the caller.
		return !isManaged || net.ParseIP(address).IsLoopback()
	default:
		return true
	}
}

func (c *callers) awaitPods(ctx context.Context) (known *podsByAddress) {
	c.await(ctx, c.live.Get().Routes.HoldTimeout.Duration, func() bool {
		known = c.pods.Load()
		return known != nil
	})
	return known
}

// allowedCaller returns nil if the caller is not a pod, or may not call this function.
func (c *callers) allowedCaller(ctx context.Context, known *podsByAddress, address, owner string) (allowed *corev1.Pod) {
	c.await(ctx, newPodTimeout, func() bool {
		if pod := known.at(address); pod != nil && (c.isTriggerComponent(pod) || pod.Namespace == owner) {
			allowed = pod
		}
		return allowed != nil
	})
	return allowed
}

// await waits until done. At most routes.maxHeld requests wait, because anybody can send them.
func (c *callers) await(ctx context.Context, timeout time.Duration, done func() bool) {
	if done() {
		return
	}
	defer c.waiting.Add(-1)
	if c.waiting.Add(1) <= int64(c.live.Get().Routes.MaxHeld) {
		c.changed.AwaitFor(ctx, timeout, done)
	}
}

func (c *callers) isTriggerComponent(pod *corev1.Pod) bool {
	return pod.Namespace == c.fissionNamespace && slices.ContainsFunc(triggerComponents, func(component fission.Component) bool {
		return component.Account() == pod.Spec.ServiceAccountName
	})
}

// noRedirects strips Location from redirects. Timers and watchers follow redirects, so a function could
// otherwise make them call a function in another namespace.
type noRedirects struct{ http.ResponseWriter }

func (w noRedirects) WriteHeader(status int) {
	if status >= http.StatusMultipleChoices && status < http.StatusBadRequest {
		w.Header().Del("Location")
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w noRedirects) Unwrap() http.ResponseWriter { return w.ResponseWriter }
