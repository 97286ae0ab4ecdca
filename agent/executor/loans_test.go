package executor

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/routerbridge/executorclient"
)

func TestASlotIsReturnedOnceWhetherOrNotItsRouterSurvives(t *testing.T) {
	returned := make(chan string, 10)
	shard := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		returned <- r.URL.Path + " " + string(body)
	}))
	defer shard.Close()
	l := newLoans(http.DefaultTransport)
	answer := func(status int, address, longest string) http.Header {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, shard.URL, nil)
		request.Header = http.Header{executorclient.FunctionHeader: {`{"uid":"u"}`}, executorclient.LongestLoanHeader: {longest}}
		reply := &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(address)), Request: request}
		require.NoError(t, l.observe(reply))
		body, _ := io.ReadAll(reply.Body)
		require.Equal(t, address, string(body))
		return reply.Header
	}

	kept := answer(http.StatusOK, "kept", "1h")
	assert.Empty(t, kept.Get(executorclient.ContendedHeader))
	assert.True(t, l.end(kept.Get(executorclient.LoanHeader)))
	assert.False(t, l.end(kept.Get(executorclient.LoanHeader)))

	answer(http.StatusTooManyRequests, "", "1h")
	abandoned := answer(http.StatusOK, "abandoned", "1ms")
	assert.NotEmpty(t, abandoned.Get(executorclient.ContendedHeader))
	select {
	case request := <-returned:
		assert.Equal(t, `/v2/unTapService {"FnMetadata":{"uid":"u"},"FnExecutorType":"poolmgr","ServiceURL":"abandoned"}`, request)
	case <-time.After(time.Minute):
		t.Fatal("the slot was not returned")
	}
	assert.False(t, l.end(abandoned.Get(executorclient.LoanHeader)))
}
