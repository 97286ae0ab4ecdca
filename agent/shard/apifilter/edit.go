package apifilter

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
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

// peekObject decodes a request's body, and leaves it to be read again. It returns nil for one that the API server will refuse.
func peekObject(r *http.Request) runtime.Object {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	object, _, _ := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	return object
}

// withDeployment returns a copy of the request that sends the Deployment.
func withDeployment(r *http.Request, deployment *appsv1.Deployment) *http.Request {
	deployment.SetGroupVersionKind(appsv1.SchemeGroupVersion.WithKind("Deployment"))
	body, _ := json.Marshal(deployment) // Every API type has a JSON form.
	r = r.Clone(r.Context())
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	r.Header.Set("Content-Type", runtime.ContentTypeJSON)
	return r
}
