package apifilter

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// opened returns a session on a filter before apiServer, the address in its kubeconfig, and the filter's own.
func opened(ctx context.Context, t *testing.T, apiServer http.HandlerFunc, rules ...Rule) (session *Session, server, bare string) {
	t.Helper()
	upstream := httptest.NewServer(apiServer)
	t.Cleanup(upstream.Close)
	front := httptest.NewUnstartedServer(nil)
	filter, err := New(&rest.Config{Host: upstream.URL, BearerToken: "the-pods"}, t.TempDir())
	require.NoError(t, err)
	front.Config.Handler, filter.Address = filter, front.Listener.Addr().String()
	front.Start()
	t.Cleanup(front.Close)

	session, err = filter.Open(ctx, []string{"functions"}, rules...)
	require.NoError(t, err)
	config, err := clientcmd.BuildConfigFromFlags("", session.kubeconfig)
	require.NoError(t, err)
	return session, config.Host, front.URL
}

func fetched(t *testing.T, url string) (int, string) {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(body)
}

func TestOnlyAnOpenSessionGetsThePodsCredentials(t *testing.T) {
	ctx, end := context.WithCancel(t.Context())
	_, server, bare := opened(ctx, t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+" "+r.URL.RequestURI())
	})
	_, body := fetched(t, server+"/api/v1/pods?limit=5")
	assert.Equal(t, "Bearer the-pods /api/v1/pods?limit=5", body)
	status, _ := fetched(t, bare+"/api/v1/pods")
	assert.Equal(t, http.StatusForbidden, status)

	end()
	assert.Eventually(t, func() bool { status, _ := fetched(t, server+"/api/v1/pods"); return status == http.StatusForbidden }, 10*time.Second, time.Millisecond)
}

func TestASessionIsReadyOnceItWatches(t *testing.T) {
	session, server, _ := opened(t.Context(), t, func(http.ResponseWriter, *http.Request) {})
	const functions = "/apis/fission.io/v1/namespaces/a/functions"
	fetched(t, server+functions)
	early, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	require.Error(t, session.AwaitReady(early), "a list is not enough")
	fetched(t, server+functions+"?watch=true")
	assert.NoError(t, session.AwaitReady(t.Context()))
}
