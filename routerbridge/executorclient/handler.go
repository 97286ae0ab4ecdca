package executorclient

import (
	"io"
	"net/http"
)

// Handler lets router shards use the client. Each is given http://ADDRESS/ns/NAME as its executor's URL.
func (c *Client) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(Route, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxMessage))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		r.Header.Del("Accept-Encoding")
		reply, err := c.Call(r.Context(), r.PathValue("namespace"), r.PathValue("call"), r.Header, body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.WriteHeader(reply.Status)
		_, _ = w.Write(reply.Body) //nolint:gosec // It is plain text, for a process on loopback.
	})
	return mux
}
