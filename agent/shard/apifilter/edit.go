package apifilter

import (
	"context"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
)

// bodyEdit rewrites the body of a successful response. Its output is JSON.
type bodyEdit func(to io.Writer, from io.Reader) error

type bodyEditKey struct{}

// withBodyEdit returns a copy of the request whose reply will pass through edit.
func withBodyEdit(r *http.Request, edit bodyEdit) *http.Request {
	return r.Clone(context.WithValue(r.Context(), bodyEditKey{}, edit))
}

// applyBodyEdit is the proxy's ModifyResponse. A failed edit aborts the response, so the shard retries.
func applyBodyEdit(reply *http.Response) error {
	edit, wanted := reply.Request.Context().Value(bodyEditKey{}).(bodyEdit)
	if !wanted || reply.StatusCode != http.StatusOK {
		return nil
	}
	original := reply.Body
	edited, writer := io.Pipe()
	go func() {
		defer original.Close()
		writer.CloseWithError(edit(writer, original))
	}()
	reply.Body, reply.ContentLength = edited, -1
	reply.Header.Del("Content-Length")
	reply.Header.Set("Content-Type", runtime.ContentTypeJSON)
	return nil
}
