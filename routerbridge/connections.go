package routerbridge

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"nswatcher/internal/proxy"
	"nswatcher/internal/settings"
)

const (
	// Each request's header may use freeHeaderBytes. Anything more counts against sharedHeaderBytes, shared by all.
	freeHeaderBytes   = 16 << 10
	sharedHeaderBytes = 32 << 20
	// lineBytes is the memory that a parsed header line uses in addition to its text.
	lineBytes = 100

	sweepInterval = 250 * time.Millisecond
	// refusalLinger lets a refused caller read the answer before the connection is reset.
	refusalLinger = 100 * time.Millisecond
)

var tooManyConnections = "HTTP/1.1 503 Service Unavailable\r\nRetry-After: 1\r\nConnection: close\r\nContent-Type: text/plain\r\n" +
	proxy.StatusHeader + ": " + proxy.ConnectionLimit.Because("TooManyConnections").String() + "\r\n\r\n" +
	"nswatcher: all of routes.maxConnections are in use\n"

var (
	connectionsGauge = promauto.NewGauge(prometheus.GaugeOpts{Name: "nswatcher_connections", Help: "Open connections on the router's port."})
	closedTotal      = promauto.NewCounterVec(prometheus.CounterOpts{
		Name: "nswatcher_connections_closed_total",
		Help: "Connections that a limit has closed. None had a request under way.",
	}, []string{"limit"})
	closedForTime, closedForBytes = closedTotal.WithLabelValues("header_timeout"), closedTotal.WithLabelValues("header_bytes")
	closedForCount                = closedTotal.WithLabelValues("connections")
)

// connections limits the resources that clients use before their requests are accepted. At a limit it closes the
// connection that has gone longest without a request, so clients that send a whole request promptly are not affected.
type connections struct {
	net.Listener
	limits func() *settings.Routes
	// shared is how much of sharedHeaderBytes is in use.
	shared atomic.Int64

	mu   sync.Mutex
	open map[*connection]struct{}
}

type connection struct {
	net.Conn
	all *connections
	// Both times are Unix nanoseconds. waitingSince is zero during a request.
	// headerSince is zero unless the server is waiting for a header.
	waitingSince, headerSince atomic.Int64
	// cost is the estimated memory, in bytes, of the current request's header.
	cost atomic.Int64
}

func newConnections(listener net.Listener, limits func() *settings.Routes) *connections {
	return &connections{Listener: listener, limits: limits, open: map[*connection]struct{}{}}
}

func (all *connections) Accept() (net.Conn, error) {
	for {
		accepted, err := all.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if all.count() >= all.limits().MaxConnections {
			closedForCount.Inc()
			if !all.closeLongestWaiting(func(*connection) bool { return true }) {
				go refuseConnection(accepted)
				continue
			}
		}
		c := &connection{Conn: accepted, all: all}
		now := time.Now().UnixNano()
		c.waitingSince.Store(now)
		c.headerSince.Store(now)
		all.mu.Lock()
		all.open[c] = struct{}{}
		all.mu.Unlock()
		connectionsGauge.Inc()
		return c, nil
	}
}

func refuseConnection(c net.Conn) {
	defer c.Close()
	_ = c.SetDeadline(time.Now().Add(refusalLinger))
	// Wait for the request first: a client treats an earlier response as a broken connection.
	_, _ = c.Read(make([]byte, 1))
	_ = c.SetDeadline(time.Now().Add(refusalLinger))
	_, _ = io.WriteString(c, tooManyConnections)
	_ = closeWrite(c)
	_, _ = io.Copy(io.Discard, c)
}

func (all *connections) count() int {
	all.mu.Lock()
	defer all.mu.Unlock()
	return len(all.open)
}

func (all *connections) closeLongestWaiting(eligible func(*connection) bool) bool {
	var longest *connection
	var earliest int64
	all.mu.Lock()
	for c := range all.open {
		if since := c.waitingSince.Load(); since != 0 && (longest == nil || since < earliest) && eligible(c) {
			longest, earliest = c, since
		}
	}
	all.mu.Unlock()
	if longest != nil {
		_ = longest.Close()
	}
	return longest != nil
}

// sweep closes connections whose header is late, until ctx ends. http.Server's own timeout cannot change while it runs.
func (all *connections) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		var late []*connection
		due := time.Now().Add(-all.limits().HeaderTimeout.Duration).UnixNano()
		all.mu.Lock()
		for c := range all.open {
			if since := c.headerSince.Load(); since != 0 && since < due {
				late = append(late, c)
			}
		}
		all.mu.Unlock()
		for _, c := range late {
			closedForTime.Inc()
			_ = c.Close()
		}
	}
}

// noteState is http.Server's ConnState. A connection becomes active once its request's header has been read.
func noteState(conn net.Conn, state http.ConnState) {
	c, ours := conn.(*connection)
	switch {
	case !ours:
	case state == http.StateActive:
		c.waitingSince.Store(0)
		c.headerSince.Store(0)
	case state == http.StateIdle:
		c.refund()
		c.waitingSince.Store(time.Now().UnixNano())
	case state == http.StateClosed:
		c.refund() // A read may have been charged while another goroutine closed the connection.
	}
}

func (c *connection) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if n > 0 && c.waitingSince.Load() != 0 {
		if c.headerSince.Load() == 0 {
			c.headerSince.Store(time.Now().UnixNano())
			c.waitingSince.Store(c.headerSince.Load())
		}
		c.charge(int64(n + lineBytes*bytes.Count(buffer[:n], []byte("\n"))))
	}
	return n, err
}

// charge adds to this header's cost. While the shared limit is exceeded, it closes the connection with the
// oldest unfinished large header, which may be this one.
func (c *connection) charge(cost int64) {
	total := c.cost.Add(cost)
	if total <= freeHeaderBytes {
		return
	}
	c.all.shared.Add(min(cost, total-freeHeaderBytes))
	for c.all.shared.Load() > sharedHeaderBytes && c.all.closeLongestWaiting((*connection).isLarge) {
		closedForBytes.Inc()
	}
}

func (c *connection) isLarge() bool { return c.cost.Load() > freeHeaderBytes }

func (c *connection) refund() {
	if beyond := c.cost.Swap(0) - freeHeaderBytes; beyond > 0 {
		c.all.shared.Add(-beyond)
	}
}

func (c *connection) Close() error {
	c.all.mu.Lock()
	if _, open := c.all.open[c]; open {
		delete(c.all.open, c)
		connectionsGauge.Dec()
	}
	c.all.mu.Unlock()
	c.refund()
	return c.Conn.Close()
}

// CloseWrite is how http.Server and a proxied WebSocket end their half of the connection.
func (c *connection) CloseWrite() error { return closeWrite(c.Conn) }

func closeWrite(c net.Conn) error {
	if half, ok := c.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
