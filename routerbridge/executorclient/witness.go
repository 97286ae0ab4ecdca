package executorclient

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"nswatcher/internal/fission"
)

const (
	// witnessedFor is how long a pod's answer confirms its address. No pod gets a dead pod's IP and starts a server so quickly.
	witnessedFor   = 500 * time.Millisecond
	witnessTimeout = time.Second
)

// witness is an open connection to a pod's fetcher. While the executor is away, an answer on that connection shows
// that the pod still has its IP address. A nil witness never answers.
type witness struct {
	// mu is held while the connection is opened or used.
	mu       sync.Mutex
	conn     *http.ClientConn
	answered time.Time
}

// newWitness connects in the background. That fails where a NetworkPolicy closes the fetcher's port to the router,
// and calls then wait for the executor, as they do in stock Fission.
func newWitness(dial Dialer, address string) *witness {
	w := &witness{}
	w.mu.Lock()
	go func() {
		defer w.mu.Unlock()
		ctx, cancel := context.WithTimeout(context.Background(), witnessTimeout)
		defer cancel()
		host, _, _ := net.SplitHostPort(address)
		w.conn, _ = (&http.Transport{DialContext: dial}).NewClientConn(ctx, "http", net.JoinHostPort(host, strconv.Itoa(fission.FetcherPort)))
	}()
	return w
}

func (w *witness) answers(ctx context.Context) bool {
	if w == nil {
		return false
	}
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

func (w *witness) close() {
	if w == nil {
		return
	}
	go func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.conn != nil {
			_ = w.conn.Close()
		}
	}()
}
