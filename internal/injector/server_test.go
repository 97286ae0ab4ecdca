package injector

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAStoppingServerAnswersAndMovesItsClientsAway(t *testing.T) {
	const delay = 2 * time.Second
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- serve(ctx, listener, http.NotFoundHandler(), delay) }()
	closesConnection := func() bool {
		response, err := http.Post("http://"+listener.Addr().String(), "", nil)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.Close
	}

	assert.False(t, closesConnection())
	stop()
	stopped := time.Now()
	assert.True(t, closesConnection())
	assert.True(t, closesConnection(), "a new connection is still accepted")
	require.NoError(t, <-ended)
	assert.Greater(t, time.Since(stopped), delay/2)
}
