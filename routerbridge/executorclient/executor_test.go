package executorclient

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"nswatcher/internal/fission"
)

const coldStart = 2 * time.Second

// executor keeps slots as Fission's pool cache does, behind a gateway. It runs on the fake clock of synctest.
type executor struct {
	concurrency, perPod int

	mu       sync.Mutex
	active   map[string]int
	starting int
	started  int
	requests int
	refused  time.Time
	// startTakes is how long a new pod takes.
	startTakes time.Duration
	// failWith, if set, answers every request for an address.
	failWith int
	// resume is nil unless the executor hangs.
	resume chan struct{}
}

func newExecutor(concurrency, perPod int) *executor {
	return &executor{concurrency: concurrency, perPod: perPod, startTakes: coldStart, active: map[string]int{}}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func clientOf(handler http.HandlerFunc) *Client {
	c := New()
	c.transport.RegisterProtocol("http", roundTripper(func(r *http.Request) (*http.Response, error) {
		reply := httptest.NewRecorder()
		if handler(reply, r); r.Context().Err() != nil {
			return nil, r.Context().Err()
		}
		return reply.Result(), nil
	}))
	c.SetHolder(Holder{Address: "first"})
	return c
}

// source is one router replica's.
func (e *executor) source(t *testing.T, executorType string, onceOnly bool) Source {
	t.Helper()
	function := &fission.WholeFunction{Spec: fmt.Appendf(nil,
		`{"InvokeStrategy":{"ExecutionStrategy":{"ExecutorType":%q}},"functionTimeout":60,"requestsPerPod":%d,"onceOnly":%t}`, executorType, e.perPod, onceOnly)}
	spec, err := fission.InvocationOf(function)
	require.NoError(t, err)
	source, err := clientOf(e.serve).NewSource(function, spec)
	require.NoError(t, err)
	return source
}

func (e *executor) serve(w http.ResponseWriter, r *http.Request) {
	time.Sleep(time.Millisecond)
	e.mu.Lock()
	defer e.mu.Unlock()
	if resume := e.resume; resume != nil {
		e.mu.Unlock()
		select {
		case <-resume:
		case <-r.Context().Done():
		}
		if e.mu.Lock(); r.Context().Err() != nil {
			return
		}
	}
	e.requests++
	switch path.Base(r.URL.Path) {
	case "unTapService":
		var returned struct{ ServiceURL string }
		if json.NewDecoder(r.Body).Decode(&returned) == nil && e.active[returned.ServiceURL] > 0 {
			e.active[returned.ServiceURL]--
		}
	case "getServiceForFunction":
		e.lend(w)
	}
}

func (e *executor) lend(w http.ResponseWriter) {
	if e.failWith != 0 {
		http.Error(w, "broken", e.failWith)
		return
	}
	if time.Since(e.refused) < time.Minute {
		w.Header().Set(ContendedHeader, "true")
	}
	for pod, active := range e.active {
		if active < e.perPod {
			e.active[pod]++
			_, _ = io.WriteString(w, pod)
			return
		}
	}
	if len(e.active)+e.starting >= e.concurrency {
		e.refused = time.Now()
		w.WriteHeader(http.StatusTooManyRequests)
		return
	}
	e.starting++
	e.started++
	pod, takes := fmt.Sprint("pod-", e.started), e.startTakes
	e.mu.Unlock()
	time.Sleep(takes)
	e.mu.Lock()
	e.starting--
	e.active[pod] = 1
	_, _ = io.WriteString(w, pod)
}

func (e *executor) change(edit func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	edit()
}

func (e *executor) hang() (resume func()) {
	e.change(func() { e.resume = make(chan struct{}) })
	return func() { e.change(func() { close(e.resume); e.resume = nil }) }
}

func (e *executor) counts() (lent, started, requests int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, active := range e.active {
		lent += active
	}
	return lent, e.started, e.requests
}

// callFor borrows an address for a while, and returns the loan and how long it had to wait.
func callFor(t *testing.T, source Source, takes time.Duration) (Loan, time.Duration) {
	t.Helper()
	began := time.Now()
	loan, err := source.Borrow(t.Context(), untraced)
	require.NoError(t, err)
	waited := time.Since(began)
	time.Sleep(takes)
	loan.Return()
	return loan, waited
}

// drain lets every slot go back, and every goroutine end.
func drain() { time.Sleep(5 * time.Minute) }
