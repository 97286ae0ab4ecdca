package invoker

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

// fetcherPort is a variable so that tests can run a fetcher of their own.
var fetcherPort = "8000"

const (
	// witnessedFor is how long a pod's answer confirms its address. No pod gets a dead pod's IP and starts a server so quickly.
	witnessedFor = 500 * time.Millisecond
	// witnessIdle is how long after a pod's last call its witness stays open.
	witnessIdle    = 30 * time.Second
	witnessTimeout = time.Second
)

// witnesses keeps one connection open to the fetcher of each pod in use. While the executor is away, an answer on
// that connection shows that the pod still has its IP address, and that another tenant's pod has not taken it over.
type witnesses struct {
	mu        sync.Mutex
	byAddress map[string]*witness
}

type witness struct {
	expiry *time.Timer

	// mu is held while the connection is opened or used.
	mu       sync.Mutex
	conn     *http.ClientConn
	answered time.Time
	tried    time.Time
}

// confirm reports whether a connection may be made to the pod at the address. byExecutor says that the executor has vouched for it.
func (ws *witnesses) confirm(ctx context.Context, address string, byExecutor bool) bool {
	w := ws.of(address)
	if !byExecutor {
		return w.ask(ctx)
	}
	if !w.mu.TryLock() {
		return true
	}
	if (w.conn != nil && w.conn.Err() == nil) || time.Since(w.tried) < witnessTimeout {
		w.mu.Unlock()
		return true
	}
	go func() {
		defer w.mu.Unlock()
		w.open(context.WithoutCancel(ctx), address)
	}()
	return true
}

func (ws *witnesses) of(address string) *witness {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w := ws.byAddress[address]; w != nil && w.expiry.Reset(witnessIdle) {
		return w
	}
	if ws.byAddress == nil {
		ws.byAddress = map[string]*witness{}
	}
	w := &witness{}
	w.expiry, ws.byAddress[address] = time.AfterFunc(witnessIdle, func() { ws.close(address, w) }), w
	return w
}

func (ws *witnesses) close(address string, w *witness) {
	ws.mu.Lock()
	if ws.byAddress[address] == w {
		delete(ws.byAddress, address)
	}
	ws.mu.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn != nil {
		_ = w.conn.Close()
	}
}

// open fails where a NetworkPolicy closes the fetcher's port. Calls then wait for the executor, as they do in stock Fission.
func (w *witness) open(ctx context.Context, address string) {
	ctx, cancel := context.WithTimeout(ctx, witnessTimeout)
	defer cancel()
	host, _, _ := net.SplitHostPort(address)
	w.conn, _ = new(http.Transport).NewClientConn(ctx, "http", net.JoinHostPort(host, fetcherPort))
	w.tried = time.Now()
}

func (w *witness) ask(ctx context.Context) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn == nil || w.conn.Err() != nil {
		return false
	}
	if time.Since(w.answered) < witnessedFor {
		return true
	}
	// A caller that leaves must not close the connection.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), witnessTimeout)
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodHead, "http://fetcher/healthz", nil) // The URL is valid.
	asked := time.Now()
	response, err := w.conn.RoundTrip(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	w.answered = asked
	return true
}
