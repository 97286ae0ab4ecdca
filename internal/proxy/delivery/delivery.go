// Package delivery is how the bridge and the senders of events agree on whether an event has reached its function.
// Fission's senders consume a message or a tick whatever the status of the reply, so they cannot be left to judge.
package delivery

import (
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"
)

const (
	// namespaceHeader names the namespace of a relayed event. Its path alone could also be that of a function in "default".
	namespaceHeader = "X-Nswatcher-Namespace"
	// detour makes the path unclean. A router without the bridge redirects such a request, and calls no function.
	detour = "/."
	// ResultHeader carries a Result on the bridge's reply to a relayed event.
	ResultHeader = "X-Nswatcher-Delivery"
)

// Result says what became of an event.
type Result string

// The results.
const (
	// Delivered means that the function has had the event.
	Delivered Result = "delivered"
	// CannotRun means that the function is missing or does not start, which is for its owner to fix.
	CannotRun Result = "cannot-run"
	// Refused means that the platform did not take the event. So does a reply that has no Result.
	Refused Result = ""
)

// Address makes a request to a function's own path an event of that namespace.
func Address(r *http.Request, namespace string) {
	r.Header.Set(namespaceHeader, namespace)
	r.URL.Path = detour + r.URL.Path
	if r.URL.RawPath != "" {
		r.URL.RawPath = detour + r.URL.RawPath
	}
}

// NamespaceOf returns the namespace that Address has given a request, if any.
func NamespaceOf(r *http.Request) string { return r.Header.Get(namespaceHeader) }

// Restore undoes the change that Address makes to the path, and returns the event's namespace, if it has one.
func Restore(r *http.Request) (namespace string) {
	if namespace = NamespaceOf(r); namespace != "" {
		r.URL.Path, r.URL.RawPath = strings.TrimPrefix(r.URL.Path, detour), strings.TrimPrefix(r.URL.RawPath, detour)
	}
	return namespace
}

// Receive undoes all of Address.
func Receive(r *http.Request) (namespace string, isRelayed bool) {
	namespace = Restore(r)
	delete(r.Header, namespaceHeader)
	return namespace, namespace != ""
}

// IsFromConnector recognizes the calls of Fission's KEDA connectors.
func IsFromConnector(r *http.Request) bool { return r.Header["Keda-Source-Name"] != nil }

// Pauses are those between attempts to deliver an event. They never end.
func Pauses() backoff.BackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond), backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(0))
}
