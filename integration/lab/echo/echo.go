// Package echo is what the lab's functions report about a call. It is apart from lab so that their image stays small.
package echo

import (
	"net/http"
	"time"
)

// LogPrefix starts each line of a function's log that holds a Request.
const LogPrefix = "call "

// PodHeader names the pod in the reply to a call whose query starts with "linger".
const PodHeader = "Lab-Pod"

// Request is a call as the function saw it.
type Request struct {
	Method     string
	URI        string
	Host       string
	Header     http.Header
	BodyLength int64
	BodySHA256 string

	// Only recorded calls have the rest.

	Time time.Time `json:",omitzero"`
	// Pod is the name of the pod that was called.
	Pod string `json:",omitempty"`
	// Body is the first 64 KiB.
	Body string `json:",omitempty"`
	// Abandoned says that the client went away before the reply.
	Abandoned bool `json:",omitempty"`
}

// Visit is the time that a call spent in a pod.
type Visit struct {
	Pod        string
	Start, End time.Time
	// InFlight is how many calls the pod had when this one had arrived.
	InFlight int64
}
