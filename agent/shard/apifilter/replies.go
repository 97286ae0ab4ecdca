package apifilter

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GetMetadata reads an object through an Upstream. The result is empty if the object does not exist.
func GetMetadata(ctx context.Context, upstream http.Handler, path string) (object metav1.PartialObjectMetadata, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, path, nil)
	if err != nil {
		return object, err
	}
	switch reply := bufferReply(upstream, request); reply.status {
	case http.StatusNotFound:
		return object, nil
	case http.StatusOK:
		err := json.Unmarshal(reply.body.Bytes(), &object)
		return object, err
	default:
		return object, fmt.Errorf("reading %s: the API server answered %d", path, reply.status)
	}
}

type bufferedReply struct {
	header http.Header
	status int
	body   bytes.Buffer
}

func (h *bufferedReply) Header() http.Header { return h.header }

func (h *bufferedReply) WriteHeader(status int) { h.status = status }

func (h *bufferedReply) Write(data []byte) (int, error) { return h.body.Write(data) }

// bufferReply records the response in memory. The status is zero if it was aborted.
func bufferReply(next http.Handler, r *http.Request) (reply *bufferedReply) {
	reply = &bufferedReply{header: http.Header{}, status: http.StatusOK}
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
