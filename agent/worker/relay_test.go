package worker

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/internal/api/heartbeat"
)

func TestTheRelayAddsTheTermAndLeavesRetriesToFission(t *testing.T) {
	term, seen := heartbeat.Term{Lease: "nswatcher-timer", UID: "uid", Transitions: 3}, make(chan string, 1)
	router := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header.Get(heartbeat.TermHeader) }))
	handler, err := newRelay(router.URL, func() heartbeat.Term { return term })
	require.NoError(t, err)
	relay := httptest.NewServer(handler)
	defer relay.Close()
	post := func() error {
		response, err := http.Post(relay.URL, "", nil)
		if err != nil {
			return err
		}
		return response.Body.Close()
	}

	require.NoError(t, post())
	sent, err := heartbeat.ParseTerm(<-seen)
	require.NoError(t, err)
	assert.Equal(t, term, sent)

	router.Close()
	assert.Error(t, post(), "Fission drops an event that gets any HTTP status")
}
