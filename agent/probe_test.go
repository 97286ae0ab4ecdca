package agent

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/names"
)

func TestTheExecProbeFollowsTheStatus(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == names.ReadyPath {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()

	require.NoError(t, checkProbe(t.Context(), server.URL+names.LivePath))
	require.ErrorContains(t, checkProbe(t.Context(), server.URL+names.ReadyPath), "503")
}
