package executor

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"nswatcher/agent/shard"
	"nswatcher/internal/api/names"
	"nswatcher/internal/buffers"
	"nswatcher/internal/report"
	"nswatcher/routerbridge/executorclient"
)

const (
	// gatewayTimeout limits the wait for a Lease handover and a shard's start. It does not limit
	// the call itself, because specializing a pod may take minutes.
	gatewayTimeout = 30 * time.Second
	// handoverPoll is how often a waiting request checks whether another pod has taken over.
	handoverPoll = 100 * time.Millisecond
	// placementPoll is how often a waiting request checks whether its namespace has been assigned to a pod.
	placementPoll = 5 * time.Millisecond
	// replyBytes is the proxy's buffer size. The executor's replies are one short line.
	replyBytes = 1024
	// maxFunctionBytes is the API server's own limit for an object.
	maxFunctionBytes = 3 << 20
)

var (
	errNoHolder      = errors.New("no executor pod holds the Lease")
	errNotManaged    = errors.New("it is not managed")
	errHeldElsewhere = errors.New("another pod holds it")
)

// location says where a namespace's calls go. The zero value means this pod's own shard.
type location struct {
	// gateway is the address of another pod's gateway.
	gateway string
	refusal error
	// pending asks the caller to look again in a moment.
	pending bool
}

type locator interface {
	locate(namespace string) location
}

type leadership interface {
	Held() bool
	HolderIP() string
}

type shardPool interface {
	TryAcquire(namespace string) (*shard.Instance, bool)
	Acquire(ctx context.Context, namespace string) (*shard.Instance, error)
}

// gateway listens on port 8890, and forwards a router's call at /ns/NAME/… to the executor shard of namespace NAME.
// Older routers connect through a Service and may reach any executor pod, so their calls are forwarded to the Lease
// holder. The holder forwards a call again if the namespace is on a shard pod.
type gateway struct {
	podUID string
	lease  leadership
	shards shardPool
	locator
	loans     *loans
	wanted    *wantedFunctions
	transport http.RoundTripper
	buffers   httputil.BufferPool
}

func newGateway(podUID string, lease leadership, shards shardPool, places locator, wanted *wantedFunctions) http.Handler {
	g := &gateway{podUID: podUID, lease: lease, shards: shards, locator: places, wanted: wanted, buffers: &buffers.Pool{Size: replyBytes}, transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 2 * time.Second}).DialContext,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true,
	}}
	g.loans = newLoans(g.transport)
	mux := http.NewServeMux()
	mux.Handle(executorclient.Route, g)
	return mux
}

func (g *gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(executorclient.PodHeader, g.podUID)
	namespace := r.PathValue("namespace")
	if r.PathValue("call") == executorclient.AddressCall {
		r.Body = http.MaxBytesReader(w, r.Body, maxFunctionBytes)
		defer g.wanted.want(r)()
	}
	instance, ready := g.shards.TryAcquire(namespace)
	if !ready {
		var holder string
		var err error
		if instance, holder, err = g.await(r, namespace); err != nil {
			if shard.IsRefusedForMemory(err) {
				w.Header().Set(executorclient.FinalHeader, report.ReasonOf(err, ""))
			}
			http.Error(w, "no executor serves this namespace: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
		if holder != "" {
			g.forwardToPod(w, r, namespace, holder)
			return
		}
	}
	defer instance.Release()
	if loan := r.Header.Get(executorclient.LoanHeader); loan != "" && !g.loans.end(loan) {
		return // The slot has been returned already, or was lent by another pod.
	}
	g.forward(w, r, instance.Addr, "/v2/"+r.PathValue("call"), g.loans.observe)
}

// await returns either this pod's shard or the gateway of the pod that has it.
func (g *gateway) await(r *http.Request, namespace string) (instance *shard.Instance, holder string, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), gatewayTimeout)
	defer cancel()
	for err = errNoHolder; ctx.Err() == nil; {
		switch at := g.find(r, namespace); {
		case at.pending:
			time.Sleep(placementPoll)
		case at != location{}:
			return nil, at.gateway, at.refusal
		default:
			instance, err = g.acquireBriefly(ctx, namespace)
			if err == nil || (shard.IsRefusedForMemory(err) && g.find(r, namespace) == location{}) {
				return instance, "", err
			}
		}
	}
	return nil, "", err
}

func (g *gateway) find(r *http.Request, namespace string) location {
	switch {
	case g.lease.Held():
		return g.locate(namespace)
	case r.Header.Get(executorclient.DirectHeader) != "":
		return location{refusal: errNoHolder}
	case g.lease.HolderIP() != "":
		return location{gateway: net.JoinHostPort(g.lease.HolderIP(), strconv.Itoa(names.GatewayPort))}
	default:
		return location{pending: true}
	}
}

// acquireBriefly times out quickly, because the namespace may move to another pod while its shard starts.
func (g *gateway) acquireBriefly(ctx context.Context, namespace string) (*shard.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, handoverPoll)
	defer cancel()
	return g.shards.Acquire(ctx, namespace)
}

// forwardToPod cancels the call if the other pod loses the namespace, because a pod on a lost node would never answer.
func (g *gateway) forwardToPod(w http.ResponseWriter, r *http.Request, namespace, holder string) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		defer cancel()
		_ = wait.PollUntilContextCancel(ctx, handoverPoll, false, func(context.Context) (bool, error) { return g.find(r, namespace).gateway != holder, nil })
	}()
	passed := r.Clone(ctx)
	passed.Header.Set(executorclient.DirectHeader, "true")
	g.forward(w, passed, holder, r.URL.Path, nil)
}

func (g *gateway) forward(w http.ResponseWriter, r *http.Request, addr, path string, observe func(*http.Response) error) {
	proxy := httputil.ReverseProxy{
		Transport:      g.transport,
		BufferPool:     g.buffers,
		ModifyResponse: observe,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path, r.Out.URL.RawPath = "http", addr, path, ""
		},
		// The router retries a call that gets this response.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "the executor shard did not answer: "+err.Error(), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r)
}
