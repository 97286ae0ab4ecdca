package apifilter

import (
	"context"
	"io"
	"net/http"

	"k8s.io/apimachinery/pkg/runtime"
)

// bodyEdit copies the body of a successful reply, and makes JSON of it.
type bodyEdit func(to io.Writer, from io.Reader) error

type bodyEditKey struct{}

// withBodyEdit returns a copy of the request whose reply will pass through edit.
func withBodyEdit(r *http.Request, edit bodyEdit) *http.Request {
	return r.Clone(context.WithValue(r.Context(), bodyEditKey{}, edit))
}

// applyBodyEdit is the proxy's ModifyResponse. An edit that fails breaks the reply off, so the shard asks again.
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
