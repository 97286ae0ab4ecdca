package apifilter

import (
	"bytes"
	"io"
	"maps"
	"math"
	"net/http"

	"nswatcher/internal/fission"
)

const noEnvironments = `{"apiVersion":"fission.io/v1","kind":"EnvironmentList","metadata":{},"items":[]}`

// ShieldReaper answers the executor's periodic list of Environments as empty when it fails, because
// the executor exits on any error there. The reaper only logs of what the list lacks. An informer's
// list has a query, and its errors pass.
func ShieldReaper(namespace string) Rule {
	list := "/apis/" + fission.GroupVersion.String() + "/namespaces/" + namespace + "/" + fission.Environments.Resource
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || r.URL.Path != list || r.URL.RawQuery != "" {
				next.ServeHTTP(w, r)
				return
			}
			if reply := wholeReply(next, r); reply.status == http.StatusOK {
				maps.Copy(w.Header(), reply.header)
				_, _ = reply.body.WriteTo(w)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, noEnvironments)
		})
	}
}

// wholeReply has no status if the reply broke off.
func wholeReply(next http.Handler, r *http.Request) *heldReply {
	return boundedReply(next, r, math.MaxInt)
}

func boundedReply(next http.Handler, r *http.Request, maxBytes int) (reply *heldReply) {
	reply = &heldReply{header: http.Header{}, status: http.StatusOK, maxBytes: maxBytes}
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // It is a sentinel for panic, never wrapped.
			reply.status = 0
		} else if cause != nil {
			panic(cause)
		}
	}()
	next.ServeHTTP(reply, r)
	return reply
}

type heldReply struct {
	header http.Header
	status int
	body   bytes.Buffer

	maxBytes   int
	overflowed bool
}

func (h *heldReply) Header() http.Header { return h.header }

func (h *heldReply) WriteHeader(status int) { h.status = status }

func (h *heldReply) Write(data []byte) (int, error) {
	if h.overflowed = len(data) > h.maxBytes-h.body.Len(); h.overflowed {
		return 0, errTooLarge
	}
	return h.body.Write(data)
}
