package apifilter

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// adoptionTimeout is how long an object waits to be taken over before it is deleted after all.
	adoptionTimeout = 30 * time.Second
	maxDeleteBody   = 4 << 10
	deleted         = `{"apiVersion":"v1","kind":"Status","status":"Success"}`
)

// heldDeletions has the requests with which a starting executor deletes its predecessor's objects, while they are delayed.
type heldDeletions struct {
	next http.Handler

	mu       sync.Mutex
	watching bool
	byPath   map[string]*http.Request
}

func newHeldDeletions(next http.Handler) *heldDeletions {
	return &heldDeletions{next: next, byPath: map[string]*http.Request{}}
}

// isCleanUp is true for a deletion before the first watch, because the executor cleans up before it starts
// its informers. It must see every request.
func (h *heldDeletions) isCleanUp(r *http.Request) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.watching = h.watching || isWatch(r)
	return !h.watching && r.Method == http.MethodDelete
}

// hold answers a deletion as if it had been done. It is sent after adoptionTimeout, unless it is released or ctx ends.
func (h *heldDeletions) hold(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	options, _ := io.ReadAll(io.LimitReader(r.Body, maxDeleteBody))
	later := r.Clone(ctx)
	later.Body = io.NopCloser(bytes.NewReader(options))
	h.mu.Lock()
	h.byPath[r.URL.Path] = later
	h.mu.Unlock()
	time.AfterFunc(adoptionTimeout, func() {
		if h.release(later.URL.Path) != nil && ctx.Err() == nil {
			bufferReply(h.next, later)
		}
	})
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, deleted)
}

func (h *heldDeletions) isHeld(path string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byPath[path] != nil
}

// release cancels the deletion of an object and returns it, or nil if none is held.
func (h *heldDeletions) release(path string) *http.Request {
	h.mu.Lock()
	defer h.mu.Unlock()
	deletion := h.byPath[path]
	delete(h.byPath, path)
	return deletion
}
