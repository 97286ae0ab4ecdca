package router

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"nswatcher/internal/names"
)

const gatewayPoll = 5 * time.Second

// gatewayAddress resolves the gateway's Service for the shards. Under load Fission's router opens a
// connection for most calls to its executor, and given a name it would ask DNS each time.
type gatewayAddress struct {
	name   string
	lookup func(ctx context.Context, name string) ([]string, error)

	mu sync.Mutex
	// ip is empty until a lookup has succeeded.
	ip string
}

func newGatewayAddress(fissionNamespace string) *gatewayAddress {
	return &gatewayAddress{name: names.GatewayService + "." + fissionNamespace, lookup: net.DefaultResolver.LookupHost}
}

// String falls back to the name, so that no shard's start waits for DNS.
func (g *gatewayAddress) String() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return net.JoinHostPort(cmp.Or(g.ip, g.name), strconv.Itoa(names.GatewayPort))
}

// hasMoved looks the name up, and reports whether the address given out so far is no longer its own.
func (g *gatewayAddress) hasMoved(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, gatewayPoll)
	defer cancel()
	ips, err := g.lookup(ctx, g.name)
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil || len(ips) == 0 || slices.Contains(ips, g.ip) {
		return false
	}
	moved := g.ip != ""
	g.ip = ips[0]
	return moved
}
