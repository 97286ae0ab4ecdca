package executor

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"strconv"
	"time"

	"nswatcher/agent/shard"
	"nswatcher/internal/buffers"
	"nswatcher/internal/executorclient"
	"nswatcher/internal/names"
	"nswatcher/internal/report"
)

const (
	// gatewayPatience covers a handover of the Lease and a shard's start. It does not bound the call
	// itself, since specializing a pod may take minutes.
	gatewayPatience = 30 * time.Second
	// handoverPoll is how often a waiting request looks for a new holder of the Lease.
	handoverPoll = 100 * time.Millisecond
	// replyBytes suits the executor's replies, which are one short line.
	replyBytes = 1024
	// maxFunctionBytes is the API server's own limit for an object.
	maxFunctionBytes = 3 << 20
)

var errNoHolder = errors.New("no executor pod holds the Lease")

type leadership interface {
	Held() bool
	HolderIP() string
}

type shardPool interface {
	TryAcquire(namespace string) (*shard.Instance, bool)
	Acquire(ctx context.Context, namespace string) (*shard.Instance, error)
}

// gateway takes a router's call at /ns/NAME/… to NAME's executor shard. Older routers come through
// a Service and may reach any executor pod, so their calls are passed on to the holder of the Lease.
type gateway struct {
	podUID      string
	lease       leadership
	shards      shardPool
	mayBeServed func(namespace string) bool
	loans       *loans
	wanted      *wantedFunctions
	transport   http.RoundTripper
	buffers     httputil.BufferPool
}

func newGateway(podUID string, lease leadership, shards shardPool, mayBeServed func(string) bool, wanted *wantedFunctions) http.Handler {
	g := &gateway{podUID: podUID, lease: lease, shards: shards, mayBeServed: mayBeServed, wanted: wanted, buffers: &buffers.Pool{Size: replyBytes}, transport: &http.Transport{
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
			r.Header.Set(executorclient.DirectHeader, "true")
			g.forward(w, r, net.JoinHostPort(holder, strconv.Itoa(names.GatewayPort)), r.URL.Path)
			return
		}
	}
	defer instance.Release()
	if loan := r.Header.Get(executorclient.LoanHeader); loan != "" && !g.loans.end(loan) {
		return // The slot has been returned already, or was lent by another pod.
	}
	g.forward(w, r, instance.Addr, "/v2/"+r.PathValue("call"))
}

// await returns either this pod's shard or the address of the pod that has it.
func (g *gateway) await(r *http.Request, namespace string) (instance *shard.Instance, holder string, err error) {
	ctx, cancel := context.WithTimeout(r.Context(), gatewayPatience)
	defer cancel()
	for !g.lease.Held() {
		if r.Header.Get(executorclient.DirectHeader) != "" {
			return nil, "", errNoHolder
		}
		if holder := g.lease.HolderIP(); holder != "" {
			return nil, holder, nil
		}
		select {
		case <-time.After(handoverPoll):
		case <-ctx.Done():
			return nil, "", errNoHolder
		}
	}
	if !g.mayBeServed(namespace) {
		return nil, "", errors.New("it is not managed")
	}
	instance, err = g.shards.Acquire(ctx, namespace)
	return instance, "", err
}

func (g *gateway) forward(w http.ResponseWriter, r *http.Request, addr, path string) {
	proxy := httputil.ReverseProxy{
		Transport:      g.transport,
		BufferPool:     g.buffers,
		ModifyResponse: g.loans.observe,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.Path, r.Out.URL.RawPath = "http", addr, path, ""
		},
		// The caller repeats a call that is answered so.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, "the executor shard did not answer: "+err.Error(), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r)
}
