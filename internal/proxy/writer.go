package proxy

import "net/http"

// StatusWriter notes the status of a reply.
type StatusWriter struct {
	http.ResponseWriter
	// Status is zero until WriteHeader is called.
	Status int
}

// WriteHeader implements http.ResponseWriter.
func (w *StatusWriter) WriteHeader(status int) {
	w.Status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets a proxy flush and hijack.
func (w *StatusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
