package proxy

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARefusalNamesItsCauseAndTheCallersTrace(t *testing.T) {
	const cause, trace = `nswatcher; error=destination_not_found; details="FunctionNotFound"`, "0af7651916cd43dd8448eb211c80319c"
	for traceparent, want := range map[string]string{
		"": cause, `"; forged`: cause, "00-" + trace + "-b7ad6b7169203331-01": cause + `; trace-id="` + trace + `"`,
	} {
		request, reply := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		request.Header.Set("Traceparent", traceparent)
		NoFunction.ServeHTTP(reply, request)
		assert.Equal(t, want, reply.Header().Get(StatusHeader))
	}
}
