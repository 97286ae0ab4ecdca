package executor

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"nswatcher/agent/shard"
	"nswatcher/internal/proxy"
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

// location says whether this pod takes a namespace's calls. The zero value means that it does.
type location struct {
	refusal error
	// pending asks the caller to look again in a moment.
	pending bool
}

type locator interface {
	locate(namespace string) location
}

type shardPool interface {
	TryAcquire(namespace string) (*shard.Instance, bool)
	Acquire(ctx context.Context, namespace string) (*shard.Instance, error)
}

// gateway listens on port 8890, and forwards a router's call at /ns/NAME/… to the executor shard of namespace NAME.
type gateway struct {
	podUID string
	shards shardPool
	locator
	loans     *loans
	wanted    *wantedFunctions
	transport http.RoundTripper
	buffers   httputil.BufferPool
}

func newGateway(podUID string, shards shardPool, places locator, wanted *wantedFunctions) http.Handler {
	g := &gateway{podUID: podUID, shards: shards, locator: places, wanted: wanted, buffers: &proxy.Buffers{Size: replyBytes}, transport: &http.Transport{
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
		var err error
		if instance, err = g.await(r, namespace); err != nil {
			if shard.IsRefusedForMemory(err) {
				w.Header().Set(executorclient.FinalHeader, report.ReasonOf(err, ""))
			}
			http.Error(w, "no executor serves this namespace: "+err.Error(), http.StatusServiceUnavailable)
			return
		}
	}
	defer instance.Release()
	if loan := r.Header.Get(executorclient.LoanHeader); loan != "" && !g.loans.end(loan) {
		return // The slot has been returned already, or was lent by another pod.
	}
	g.forward(w, r, instance.Addr, "/v2/"+r.PathValue("call"), g.loans.observe)
}

// await waits for the namespace's shard in this pod.
func (g *gateway) await(r *http.Request, namespace string) (instance *shard.Instance, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), gatewayTimeout)
	defer cancel()
	for err = errNoHolder; ctx.Err() == nil; {
		switch at := g.locate(namespace); {
		case at.pending:
			time.Sleep(placementPoll)
		case at != location{}:
			return nil, at.refusal
		default:
			instance, err = g.acquireBriefly(ctx, namespace)
			if err == nil || (shard.IsRefusedForMemory(err) && g.locate(namespace) == location{}) {
				return instance, err
			}
		}
	}
	return nil, err
}

// acquireBriefly times out quickly, because the namespace may move to another pod while its shard starts.
func (g *gateway) acquireBriefly(ctx context.Context, namespace string) (*shard.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, handoverPoll)
	defer cancel()
	return g.shards.Acquire(ctx, namespace)
}

func (g *gateway) forward(w http.ResponseWriter, r *http.Request, addr, path string, observe func(*http.Response) error) {
	forwarder := httputil.ReverseProxy{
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
	forwarder.ServeHTTP(w, r)
}
