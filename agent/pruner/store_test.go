package pruner

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func serveStorage(t *testing.T, secret string, handle http.HandlerFunc) *storageService {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(server.Close)
	service, err := newStorageService(server.Listener.Addr().String(), secret)
	require.NoError(t, err)
	return service
}

func TestAnEmptyAnswerIsAFailedListing(t *testing.T) {
	_, err := serveStorage(t, "", func(http.ResponseWriter, *http.Request) {}).List(t.Context())
	require.ErrorContains(t, err, "incomplete list")
}

func TestARefusalIsExplained(t *testing.T) {
	service := serveStorage(t, "", func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "bad signature", http.StatusUnauthorized) })
	require.ErrorContains(t, service.Delete(t.Context(), "a"), "401 Unauthorized: bad signature")
}

func TestAnIdStaysText(t *testing.T) {
	const id = "/a b+c&id=other#%"
	service := serveStorage(t, "", func(_ http.ResponseWriter, r *http.Request) {
		assert.Equal(t, []string{id}, r.URL.Query()["id"])
	})
	require.NoError(t, service.Delete(t.Context(), id))
}

func TestCallsAreSignedOnlyWithASecret(t *testing.T) {
	for secret, signed := range map[string]bool{"": false, "master": true} {
		ids, err := serveStorage(t, secret, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, signed, r.Header.Get("X-Fission-Auth-Signature") != "")
			_, _ = io.WriteString(w, `["a"]`)
		}).List(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{"a"}, ids)
	}
}

func TestTheSignatureMatchesAKnownAnswer(t *testing.T) {
	service, err := newStorageService("storage", "master")
	require.NoError(t, err)
	request := httptest.NewRequestWithContext(t.Context(), http.MethodDelete, "/v1/archive?id=%2Fa", nil)
	sign(request, service.key, time.Unix(1700000000, 0))
	assert.Equal(t, "1700000000", request.Header.Get("X-Fission-Auth-Timestamp"))
	assert.Equal(t, "6b98cc54961978509ce6da886901cba0f41a8e4689ea93de2821755695475972", request.Header.Get("X-Fission-Auth-Signature"))
}
