package shard

import (
	"context"
	"errors"
	"net"
	"runtime"
	"slices"
	"strconv"
	"sync"

	"nswatcher/internal/fission"
)

// lowMemoryEnv saves a quarter of a busy shard's memory for a little CPU. The Fission container's own values win.
var lowMemoryEnv = []string{"GOGC=40", "GODEBUG=memprofilerate=0"}

// Session is what Options.Prepare keeps for one process.
type Session interface {
	// AwaitReady returns once the process has shown, by behaviour, that it has loaded its namespace.
	AwaitReady(ctx context.Context) error
}

// Instance is one process of a shard. Options.Prepare may add to Args and Env, where the last
// value wins, and set Session; after that it is read only.
type Instance struct {
	Namespace   string
	MetricsAddr string
	Args        []string
	Env         []string
	Session     Session
}

func (s *Supervisor) newInstance(ctx context.Context, namespace string, memoryCap int64) (*Instance, error) {
	metricsPort, err := s.ports.take(ctx)
	if err != nil {
		return nil, err
	}
	instance := &Instance{
		Namespace:   namespace,
		MetricsAddr: loopback(metricsPort),
		Args:        slices.Clone(s.options.Command[1:]),
	}
	instance.Env = slices.Concat(lowMemoryEnv, s.options.Env, []string{
		fission.DefaultNamespaceEnv + "=" + namespace,
		fission.ResourceNamespacesEnv + "=" + namespace,
		fission.FunctionNamespaceEnv + "=",
		fission.BuilderNamespaceEnv + "=",
		"PPROF_ENABLED=false",
		"METRICS_ADDR=" + instance.MetricsAddr,
		// Collect garbage aggressively near the cap, and avoid many per-core caches on a large node.
		"GOMEMLIMIT=" + strconv.FormatInt(memoryCap/5*4, 10),
		"GOMAXPROCS=" + strconv.Itoa(min(runtime.GOMAXPROCS(0), 4)),
	})
	if s.options.Prepare != nil {
		if err := s.options.Prepare(ctx, instance); err != nil {
			return nil, err
		}
	}
	return instance, nil
}

func loopback(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// The shards serve their metrics on loopback, at ports below the kernel's ephemeral range.
const firstPort, lastPort = 20000, 29999

// ports uses the whole range before it reuses a port, so that a scrape meant for a dead
// shard cannot reach another tenant's shard.
type ports struct {
	mu    sync.Mutex
	next  int
	taken map[int]bool
}

// take reserves a free port until ctx ends.
func (p *ports) take(ctx context.Context) (int, error) {
	const count = lastPort - firstPort + 1
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.taken == nil {
		p.taken = map[int]bool{}
	}
	for range count {
		port := firstPort + p.next
		p.next = (p.next + 1) % count
		if p.taken[port] {
			continue
		}
		// Test the port first, because Fission keeps running if it cannot bind.
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback(port))
		if err != nil {
			continue
		}
		_ = listener.Close()
		p.taken[port] = true
		context.AfterFunc(ctx, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.taken, port)
		})
		return port, nil
	}
	return 0, errors.New("no port is free")
}
