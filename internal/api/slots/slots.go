// Package slots is the protocol between a router's sidecar and the executor. A slot is room for one call in one pod.
// Each router has one ordered stream to the holder of the executor's Lease. It sends Reports, each of which replaces
// the last one about that function, and gets Commands. Pods of two releases speak it with each other during an upgrade.
package slots

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// Path is requested on names.ExecutorPort, with Protocol in the Upgrade header. The stream is then JSON, a message to a line.
	Path = "/slots"
	// Protocol has the version of the messages.
	Protocol = "nswatcher-slots/1"
	// PodHeader on the reply has the executor's pod UID, because a dead pod's IP may be reused by any other pod.
	PodHeader = "X-Nswatcher-Pod"
	// Audience is that of the router's ServiceAccount token, which is therefore of no use at the API server.
	Audience = "nswatcher-executor"

	// Heartbeat is the longest pause between two messages.
	Heartbeat = time.Second
	// Timeout is the pause after which a stream counts as broken.
	Timeout = 5 * time.Second
)

// FromRouter is a router's message.
type FromRouter struct {
	// Token is alone in a stream's first message. The Reports of the second are all that the router has.
	Token   string   `json:"token,omitempty"`
	Reports []Report `json:"reports,omitempty"`
	// Goodbye says that the router has stopped, and uses no slot any more.
	Goodbye bool `json:"goodbye,omitempty"`
}

// FromExecutor is the executor's message.
type FromExecutor struct {
	Commands []Command `json:"commands,omitempty"`
	// Current is false while the executor cannot reach the API server, and so would not notice that a pod has gone.
	Current bool `json:"current"`
}

// Function identifies a Function.
type Function struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Report is all that a router holds and wants of one function.
type Report struct {
	Function Function `json:"function"`
	// Seen is the Sequence of the last Command about the function that the report reflects.
	Seen uint64   `json:"seen,omitempty"`
	Pods []PodUse `json:"pods,omitempty"`
	// Owed is how many recalled slots are still in use.
	Owed int `json:"owed,omitempty"`
	// Waiting has the calls that have no slot, oldest first, up to MaxWaiting.
	Waiting []Call `json:"waiting,omitempty"`
}

// MaxWaiting bounds a Report.
const MaxWaiting = 512

// PodUse is a router's use of one pod, or of a function's Service.
type PodUse struct {
	Pod types.UID `json:"pod"`
	// Kept counts the slots that the router may use again. Held also counts those that it gives back when their reply begins.
	Kept int `json:"kept,omitempty"`
	Held int `json:"held,omitempty"`
	// Running counts the calls whose body or WebSocket is still open.
	Running int `json:"running,omitempty"`
	// Used says that a call has begun or ended since the last report.
	Used bool `json:"used,omitempty"`
	// Refuses says that the pod has refused a connection.
	Refuses bool `json:"refuses,omitempty"`
}

// Call is a call that waits for a slot.
type Call struct {
	// ID grows with each call.
	ID     uint64        `json:"id"`
	Waited time.Duration `json:"waited"`
	// Traceparent is set on the first few calls, so that a cold start becomes part of their trace.
	Traceparent string `json:"traceparent,omitempty"`
}

// Action is what a Command asks for.
type Action string

// The actions.
const (
	// Lend gives the router Count more slots of Pod, at Address.
	Lend Action = "lend"
	// Withdraw takes back all slots of Pod.
	Withdraw Action = "withdraw"
	// Yield takes back up to Count slots, but only idle ones.
	Yield Action = "yield"
	// Recall takes back the next Count slots that are free.
	Recall Action = "recall"
	// Refuse fails the waiting calls up to the one with the ID Through, because of Cause.
	Refuse Action = "refuse"
	// Limit says whether the function has as many pods as its concurrency allows. Count is 1 if it has.
	Limit Action = "limit"
)

// Use says how many calls a slot is for.
type Use string

// The uses.
const (
	// OneAtATime is the slot of an ordinary pod.
	OneAtATime Use = ""
	// Once is for a function with onceOnly.
	Once Use = "once"
	// Service is a slot for any number of calls, to the address of a Service.
	Service Use = "service"
)

// Command changes what a router holds of a function. The router answers each with a Report.
type Command struct {
	Function Function  `json:"function"`
	Sequence uint64    `json:"sequence"`
	Action   Action    `json:"action"`
	Pod      types.UID `json:"pod,omitempty"`
	Count    int       `json:"count,omitempty"`
	Address  string    `json:"address,omitempty"`
	Use      Use       `json:"use,omitempty"`
	Through  uint64    `json:"through,omitempty"`
	Cause    *Cause    `json:"cause,omitempty"`
}

// Cause says why a function cannot start.
type Cause struct {
	// Reason is that of the Warning on the Function. Any caller may see it.
	Reason string `json:"reason"`
	// Message may quote the function's own errors.
	Message string `json:"message"`
}
