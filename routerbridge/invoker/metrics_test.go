package invoker

import (
	"fmt"
	"net/http"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
)

// seriesOfACall is how many series one successful call makes.
const seriesOfACall = 5

func routeAt(path string) Route {
	return Route{Namespace: "a", Trigger: &fission.HTTPTrigger{ObjectMeta: metav1.ObjectMeta{Namespace: "a"}, Spec: fission.HTTPTriggerSpec{Prefix: path}}, Template: path + "/"}
}

// beginCall records what Invoke does, in two halves.
func (m *metrics) beginCall(route Route, method string) (end func()) {
	request := m.beginRequest(route, method)
	return func() {
		m.recordCall(route, "fn", method, http.StatusOK, time.Since(request.began))
		request.end(new(http.StatusOK))
	}
}

func (m *metrics) countSeries(t *testing.T) int {
	t.Helper()
	count, err := testutil.GatherAndCount(m.registry)
	require.NoError(t, err)
	return count
}

func TestACallThatOutlivesItsRouteLeavesNoSeries(t *testing.T) {
	ownPath := Route{Namespace: "a", Function: "fn", Template: fission.PathOfFunction("a", "fn")}
	for name, test := range map[string]struct {
		route  Route
		remove func(*metrics)
	}{
		"trigger":   {routeAt("/p"), func(m *metrics) { m.dropTrigger(routeAt("/p").Trigger, nil) }},
		"function":  {ownPath, func(m *metrics) { m.dropFunction("a", "fn") }},
		"namespace": {routeAt("/p"), func(m *metrics) { m.dropNamespace("a") }},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMetrics()
				neighbour := routeAt("/p")
				neighbour.Namespace = "b"
				endLong, endNeighbours := m.beginCall(test.route, http.MethodGet), m.beginCall(neighbour, http.MethodGet)
				time.Sleep(time.Minute)
				test.remove(m)
				time.Sleep(time.Millisecond)
				m.beginCall(test.route, http.MethodGet)() // It was matched before the deletion.
				time.Sleep(time.Hour)
				endLong()
				endNeighbours()
				require.Equal(t, seriesOfACall, m.countSeries(t), "only the neighbour's")

				m.beginCall(test.route, http.MethodGet)()
				assert.Equal(t, 2*seriesOfACall, m.countSeries(t), "a route that is created again is counted")
			})
		})
	}
}

func TestInventedMethodsShareOneLabel(t *testing.T) {
	m := newMetrics()
	for i := range 50 {
		m.beginCall(routeAt("/p"), fmt.Sprint("M", i))()
	}
	assert.Equal(t, seriesOfACall, m.countSeries(t))
	assert.InDelta(t, 50, testutil.ToFloat64(m.requests.WithLabelValues("a", "/p/", "other", "200")), 0)
}

func TestMemoryStaysFlatWhileTriggersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, triggers := newMetrics(), 0
		heapAfter := func(more int) int64 {
			for range more {
				triggers++
				route := routeAt(fmt.Sprintf("/%06d", triggers))
				m.beginCall(route, http.MethodGet)()
				end := m.beginCall(route, http.MethodPost)
				m.dropTrigger(route.Trigger, nil)
				time.Sleep(time.Second)
				end()
			}
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return int64(stats.HeapAlloc)
		}
		endOldest := m.beginCall(routeAt("/000001"), http.MethodGet)
		before := heapAfter(maxDeletions)
		assert.Less(t, heapAfter(3*maxDeletions)-before, int64(1<<20))
		endOldest()
		assert.Zero(t, m.countSeries(t))
	})
}
