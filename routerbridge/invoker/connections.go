package invoker

import (
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"nswatcher/internal/api/names"
)

const (
	// keepAliveAnnotation on a Function says that its server can take several requests on one connection. Fission's router
	// never sends a second one, so other servers may, for example, take an unread body for the start of the next request.
	keepAliveAnnotation = names.AnnotationPrefix + "keep-alive"
	// reuseWithin is how long a connection may be idle and still be reused. It is far below any server's idle timeout,
	// because a request that is sent just as the server closes the connection cannot be retried.
	reuseWithin = 50 * time.Millisecond
	// serviceConnectionAge limits the reuse of connections to a Service, so that calls reach new pods and leave terminating ones.
	serviceConnectionAge = 200 * time.Millisecond
	// keepOpenFor is how long idle connections stay open.
	keepOpenFor = time.Second
)

// connections is the connection pool for one version of a function. http.Transport's pool is unsuitable, because it
// offers no control over when it dials, and it retries some requests.
type connections struct {
	keepAlive bool
	lookup    lookup

	mu    sync.Mutex
	peers map[string]*peer
}

// peer has the connections to one address.
type peer struct {
	// idle has the most recently used last. open also counts those in use.
	idle []*connection
	open int
}

type connection struct {
	*http.ClientConn
	owner   *connections
	address string
	opened  time.Time
	written atomic.Int64
	// idleSince and expiry are set while it is idle.
	idleSince time.Time
	expiry    *time.Timer
}

func (cs *connections) get(ctx context.Context, to peerAddress, dialTimeout, tcpKeepAlive time.Duration) (*connection, error) {
	if c := cs.reuse(to); c != nil {
		return c, nil
	}
	c := &connection{owner: cs, address: to.hostPort, opened: time.Now()}
	transport := http.Transport{
		ExpectContinueTimeout: time.Second,
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			conn, err := cs.lookup.dial(ctx, (&net.Dialer{Timeout: dialTimeout, KeepAlive: tcpKeepAlive}).DialContext, address)
			if err != nil {
				return nil, err
			}
			return countingConn{Conn: conn, written: &c.written}, nil
		},
	}
	address := to.hostPort
	if _, _, err := net.SplitHostPort(address); err != nil {
		address = net.JoinHostPort(address, "80")
	}
	var err error
	if c.ClientConn, err = transport.NewClientConn(ctx, "http", address); err != nil {
		return nil, err
	}

	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.peers == nil {
		cs.peers = map[string]*peer{}
	}
	if cs.peers[c.address] == nil {
		cs.peers[c.address] = &peer{}
	}
	cs.peers[c.address].open++
	return c, nil
}

func (cs *connections) reuse(to peerAddress) *connection {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	p := cs.peers[to.hostPort]
	if p == nil || len(p.idle) == 0 {
		return nil
	}
	last := len(p.idle) - 1
	c := p.idle[last]
	p.idle = slices.Delete(p.idle, last, last+1)
	c.expiry.Stop()
	if c.Err() == nil && time.Since(c.idleSince) < reuseWithin && (!to.isService || time.Since(c.opened) < serviceConnectionAge) {
		return c
	}
	cs.close(c)
	return nil
}

// finish ends a call's use of the connection.
func (c *connection) finish(reusable bool) {
	cs := c.owner
	cs.mu.Lock()
	defer cs.mu.Unlock()
	// The transport has freed the connection by now if the whole reply was read.
	if !reusable || c.Available() == 0 {
		cs.close(c)
		return
	}
	p := cs.peers[c.address]
	p.idle, c.idleSince = append(p.idle, c), time.Now()
	if c.expiry == nil {
		c.expiry = time.AfterFunc(keepOpenFor, c.expire)
	} else {
		c.expiry.Reset(keepOpenFor)
	}
}

func (c *connection) expire() {
	cs := c.owner
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if p := cs.peers[c.address]; p != nil {
		if i := slices.Index(p.idle, c); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			cs.close(c)
		}
	}
}

func (cs *connections) close(c *connection) {
	_ = c.Close()
	p := cs.peers[c.address]
	if p.open--; p.open == 0 {
		delete(cs.peers, c.address)
	}
}

// countingConn shows whether any of a failed request was sent. It counts a write before it is made.
type countingConn struct {
	net.Conn
	written *atomic.Int64
}

func (c countingConn) Write(data []byte) (int, error) {
	c.written.Add(int64(len(data)))
	n, err := c.Conn.Write(data)
	c.written.Add(int64(n - len(data)))
	return n, err
}

// CloseWrite lets the proxy pass on the end of one direction of a WebSocket.
func (c countingConn) CloseWrite() error {
	if tcp, ok := c.Conn.(*net.TCPConn); ok {
		return tcp.CloseWrite()
	}
	return http.ErrNotSupported
}
