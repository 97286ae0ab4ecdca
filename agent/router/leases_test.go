package router

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/api/heartbeat"
	"nswatcher/internal/mirror"
)

func TestOnlyACallFromAnEndedTermIsRefused(t *testing.T) {
	cluster := fake.NewClientset(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "fission", Name: "timer", UID: "uid"}, Spec: coordinationv1.LeaseSpec{LeaseTransitions: new(int32(2))},
	})
	client := cluster.CoordinationV1().Leases("fission")
	l := leases{namespace: "fission", Mirror: mirror.New(cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListFunc:  func(o metav1.ListOptions) (runtime.Object, error) { return client.List(t.Context(), o) },
		WatchFunc: func(o metav1.ListOptions) (watch.Interface, error) { return client.Watch(t.Context(), o) },
	}, cluster), &coordinationv1.Lease{}, nil)}
	go l.Run(t.Context())
	require.True(t, mirror.AwaitSync(t.Context(), l))

	handler := l.refuseEndedTerms(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { assert.Empty(t, r.Header) }))
	for term, status := range map[string]int{"timer uid 1": 409, "timer uid 2": 200, "timer uid 3": 200, "timer other 1": 200, "unknown uid 1": 200, "junk": 200} {
		request, reply := httptest.NewRequest(http.MethodPost, "/", nil), httptest.NewRecorder()
		request.Header.Set(heartbeat.TermHeader, term)
		handler.ServeHTTP(reply, request)
		assert.Equal(t, status, reply.Code, term)
	}
}
