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

// ShieldReaper returns an empty list when the executor's idle-pod reaper fails to list Environments, because
// the executor exits on any error there. The reaper only logs a missing Environment. Informer
// lists, which have a query string, still get their errors.
func ShieldReaper(namespace string) Rule {
	list := "/apis/" + fission.GroupVersion.String() + "/namespaces/" + namespace + "/" + fission.Environments.Resource
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodGet || r.URL.Path != list || r.URL.RawQuery != "" {
				next.ServeHTTP(w, r)
				return
			}
			if reply := bufferReply(next, r); reply.status == http.StatusOK {
				reply.sendTo(w)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, noEnvironments)
		})
	}
}

// bufferReply records the response in memory. The status is zero if it was aborted.
func bufferReply(next http.Handler, r *http.Request) *bufferedReply {
	return bufferReplyUpTo(next, r, math.MaxInt)
}

func bufferReplyUpTo(next http.Handler, r *http.Request, maxBytes int) (reply *bufferedReply) {
	reply = &bufferedReply{header: http.Header{}, status: http.StatusOK, maxBytes: maxBytes}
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

type bufferedReply struct {
	header http.Header
	status int
	body   bytes.Buffer

	maxBytes   int
	overflowed bool
}

func (h *bufferedReply) Header() http.Header { return h.header }

func (h *bufferedReply) WriteHeader(status int) { h.status = status }

func (h *bufferedReply) Write(data []byte) (int, error) {
	if h.overflowed = len(data) > h.maxBytes-h.body.Len(); h.overflowed {
		return 0, errTooLarge
	}
	return h.body.Write(data)
}

// sendTo passes on a reply whose status is 200.
func (h *bufferedReply) sendTo(w http.ResponseWriter) {
	maps.Copy(w.Header(), h.header)
	_, _ = h.body.WriteTo(w)
}
