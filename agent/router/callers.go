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
	// newPodPatience covers a pod that calls before the kubelet has reported its address.
	newPodPatience = 2 * time.Second
	callerPoll     = 20 * time.Millisecond
)

// callers keeps /fission-function/ for Fission's own components and for the function's own namespace.
// It knows a caller by the pod that has its address, so no function and no connector has to change.
type callers struct {
	live *settings.Live
	home string
	// owner names the namespace of the function at a path.
	owner func(path string) string
	// pods is nil until the pods have been listed.
	pods atomic.Pointer[podsByAddress]
}

func newCallers(s *sidecar.Sidecar, owner func(string) string) *callers {
	c := &callers{live: s.Live, home: s.Pod.Namespace, owner: owner}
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
		switch pod, listed := c.identify(r); {
		case !listed:
			w.Header().Set("Retry-After", "1")
			http.Error(w, "nswatcher: the router cannot list pods yet, so it cannot tell who calls", http.StatusServiceUnavailable)
		case pod != nil && c.isComponent(pod):
			next.ServeHTTP(noRedirects{w}, r)
		case pod != nil && pod.Namespace == c.owner(r.URL.Path):
			next.ServeHTTP(w, r)
		default:
			http.Error(w, "nswatcher: "+fission.FunctionPath+" is open only to pods of the function's own namespace: call it through an HTTPTrigger", http.StatusForbidden)
		}
	})
}

// identify returns no pod for a caller outside the cluster.
func (c *callers) identify(r *http.Request) (pod *corev1.Pod, listed bool) {
	var known *podsByAddress
	_ = wait.PollUntilContextTimeout(r.Context(), callerPoll, c.live.Get().Routes.HoldTimeout.Duration, true, func(context.Context) (bool, error) {
		known = c.pods.Load()
		return known != nil, nil
	})
	if known == nil {
		return nil, false
	}
	address, _, _ := net.SplitHostPort(r.RemoteAddr)
	_ = wait.PollUntilContextTimeout(r.Context(), callerPoll, newPodPatience, true, func(context.Context) (bool, error) {
		pod = known.at(address)
		return pod != nil, nil
	})
	return pod, true
}

func (c *callers) isComponent(pod *corev1.Pod) bool {
	return pod.Namespace == c.home && slices.ContainsFunc(fission.Components, func(component fission.Component) bool {
		return component.Account() == pod.Spec.ServiceAccountName
	})
}

// noRedirects keeps a function from sending a timer or a watcher on to a neighbour's function, since they follow redirects.
type noRedirects struct{ http.ResponseWriter }

func (w noRedirects) WriteHeader(status int) {
	w.Header().Del("Location")
	w.ResponseWriter.WriteHeader(status)
}

func (w noRedirects) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// trimCaller leaves a pod on the host's network without an address, because it shares that with the node.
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
