package router

import (
	"context"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/settings"
)

const (
	// newPodTimeout covers a pod that calls before the kubelet has reported its address.
	newPodTimeout = 2 * time.Second
	callerPoll    = 20 * time.Millisecond
)

// triggerComponents may call functions in every namespace. The router is excluded, because a tenant's Service could
// point back at the router and so make it the caller.
var triggerComponents = []fission.Component{fission.Timer, fission.KubeWatcher, fission.Kafka}

// callers restricts /fission-function/ to Fission's trigger components and to pods in the function's own namespace.
// It identifies a caller by its pod IP, so functions and connectors need no changes.
type callers struct {
	live             *settings.Live
	fissionNamespace string
	// owner names the namespace of the function at a path.
	owner func(path string) string
	// pods is nil until the pods have been listed.
	pods    atomic.Pointer[podsByAddress]
	waiting atomic.Int64
}

func newCallers(s *sidecar.Sidecar, owner func(string) string) *callers {
	c := &callers{live: s.Live, fissionNamespace: s.Pod.Namespace, owner: owner}
	s.Go(func(ctx context.Context) error {
		settings.While(ctx, s.Live, func(now settings.Settings) bool { return now.Isolated().FunctionPaths }, func(ctx context.Context, on bool) {
			if on {
				source := mirror.Select(s.Client.CoreV1().RESTClient(), "pods", "", "", "status.phase!=Succeeded,status.phase!=Failed")
				c.follow(ctx, mirror.New(source, &corev1.Pod{}, trimCaller))
			}
		})
		return nil
	})
	return c
}

func (c *callers) follow(ctx context.Context, pods *mirror.Mirror[*corev1.Pod]) {
	known := &podsByAddress{pods: map[string][]*corev1.Pod{}}
	pods.OnChange(known.observe)
	go pods.Run(ctx)
	if sidecar.AwaitSync(ctx, pods) {
		c.pods.Store(known)
	}
	<-ctx.Done()
	c.pods.Store(nil)
}

func (c *callers) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, fission.FunctionPath) || !c.live.Get().Isolated().FunctionPaths {
			next.ServeHTTP(w, r)
			return
		}
		known := c.awaitPods(r.Context())
		if known == nil {
			w.Header().Set("Retry-After", "1")
			http.Error(w, "nswatcher: the router cannot list pods yet, so it cannot tell who calls", http.StatusServiceUnavailable)
			return
		}
		switch pod := c.allowedCaller(r, known); {
		case pod == nil:
			http.Error(w, "nswatcher: "+fission.FunctionPath+" is open only to pods of the function's own namespace: call it through an HTTPTrigger", http.StatusForbidden)
		case c.isTriggerComponent(pod):
			next.ServeHTTP(noRedirects{w}, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func (c *callers) awaitPods(ctx context.Context) (known *podsByAddress) {
	c.await(ctx, c.live.Get().Routes.HoldTimeout.Duration, func() bool {
		known = c.pods.Load()
		return known != nil
	})
	return known
}

// allowedCaller returns nil if the caller is not a pod, or may not call this function.
func (c *callers) allowedCaller(r *http.Request, known *podsByAddress) (allowed *corev1.Pod) {
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	c.await(r.Context(), newPodTimeout, func() bool {
		if pod := known.at(address); pod != nil && (c.isTriggerComponent(pod) || pod.Namespace == c.owner(r.URL.Path)) {
			allowed = pod
		}
		return allowed != nil
	})
	return allowed
}

// await polls until done. At most routes.maxHeld requests wait, because anybody can send them.
func (c *callers) await(ctx context.Context, timeout time.Duration, done func() bool) {
	if done() {
		return
	}
	defer c.waiting.Add(-1)
	if c.waiting.Add(1) <= int64(c.live.Get().Routes.MaxHeld) {
		_ = wait.PollUntilContextTimeout(ctx, callerPoll, timeout, false, func(context.Context) (bool, error) { return done(), nil })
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

// trimCaller drops unused fields. It also drops the addresses of a hostNetwork pod, which shares them with its node.
func trimCaller(pod *corev1.Pod) {
	addresses := pod.Status.PodIPs
	if pod.Spec.HostNetwork {
		addresses = nil
	}
	pod.Labels, pod.Annotations, pod.OwnerReferences = nil, nil, nil
	pod.Spec, pod.Status = corev1.PodSpec{ServiceAccountName: pod.Spec.ServiceAccountName}, corev1.PodStatus{PodIPs: addresses}
}

// podsByAddress lists the pods that report each address, in the order in which they first did.
type podsByAddress struct {
	mu   sync.RWMutex
	pods map[string][]*corev1.Pod
}

func (p *podsByAddress) observe(before, after *corev1.Pod) {
	if before != nil && after != nil && before.UID == after.UID && slices.Equal(before.Status.PodIPs, after.Status.PodIPs) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if before != nil {
		for _, address := range before.Status.PodIPs {
			if p.pods[address.IP] = slices.DeleteFunc(p.pods[address.IP], func(pod *corev1.Pod) bool { return pod.UID == before.UID }); len(p.pods[address.IP]) == 0 {
				delete(p.pods, address.IP)
			}
		}
	}
	if after != nil {
		for _, address := range after.Status.PodIPs {
			p.pods[address.IP] = append(p.pods[address.IP], after)
		}
	}
}

// at picks the newest pod: one that is still terminating may report an address that has been given out again.
func (p *podsByAddress) at(address string) *corev1.Pod {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var newest *corev1.Pod
	for _, pod := range p.pods[address] {
		if newest == nil || !pod.CreationTimestamp.Before(&newest.CreationTimestamp) {
			newest = pod
		}
	}
	return newest
}
