package executorclient

import (
	"encoding/json"

	"nswatcher/internal/fission"
)

// Route is the pattern of the calls that the gateway in the executor's sidecar takes, for http.ServeMux.
const Route = "POST /ns/{namespace}/v2/{call}"

// The executor's calls.
const (
	AddressCall = "getServiceForFunction"
	ReturnCall  = "unTapService"
	// pingCall does nothing. The executor keeps it for old routers.
	pingCall = "tapService"
)

// The headers of a request to the gateway.
const (
	// FunctionHeader has the metadata, as JSON, by which the executor identifies a version of a Function.
	FunctionHeader = "X-Nswatcher-Function"
	// LongestLoanHeader has the duration after which the gateway assumes that the router holding a slot has died.
	LongestLoanHeader = "X-Nswatcher-Longest-Loan"
)

// The headers of the gateway's reply.
const (
	// PodHeader has the UID of the pod that answers.
	PodHeader = "X-Nswatcher-Pod"
	// FinalHeader has the reason for a refusal that a quick retry will not change.
	FinalHeader = "X-Nswatcher-Final"
	// ContendedHeader says that some router has lately been refused a pod of the function.
	ContendedHeader = "X-Nswatcher-Contended"
	// LoanHeader identifies the loan of a slot. The request that returns the slot repeats it.
	LoanHeader = "X-Nswatcher-Loan"
)

// ReturnRequest is the body of a ReturnCall. function is the value of FunctionHeader.
func ReturnRequest(function, address string) ([]byte, error) {
	return json.Marshal(struct {
		FnMetadata     json.RawMessage
		FnExecutorType string
		ServiceURL     string
	}{json.RawMessage(function), fission.PoolExecutor, address})
}
