package timer

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/condition"
	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/proxy/delivery"
	"nswatcher/internal/settings"
)

const fleet = 5000

// BenchmarkFiveThousandNamespaces runs the whole sidecar for two minutes, with a trigger in each namespace that fires
// once a minute. The stand-ins for the API server and the router are in the same process, so the memory includes them.
func BenchmarkFiveThousandNamespaces(b *testing.B) {
	var writes atomic.Int64
	apiServer := httptest.NewServer(fleetAPI(b, &writes))
	defer apiServer.Close()
	var mu sync.Mutex
	var delays []time.Duration
	router := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var second int
		_, _ = fmt.Sscanf(r.Header.Get("X-Fission-Timer-Name"), "at-%d", &second)
		shifted := now().Add(-time.Duration(second) * time.Second)
		mu.Lock()
		delays = append(delays, shifted.Sub(shifted.Truncate(time.Minute)))
		mu.Unlock()
		time.Sleep(100 * time.Millisecond)
		w.Header().Set(delivery.ResultHeader, string(delivery.Delivered))
	}))
	defer router.Close()

	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	s, err := sidecar.New(ctx, sidecar.Options{
		Component: fission.Timer, Settings: settings.Default(), Serving: fission.BySidecars,
		Pod: sidecar.Pod{Name: "timer", Namespace: "fission"}, Config: &rest.Config{Host: apiServer.URL, QPS: -1},
	})
	require.NoError(b, err)
	role, err := New(Dependencies{
		FissionNamespace: "fission", Command: []string{fission.RouterFlag, router.URL}, Client: s.Client, Config: s.Config,
		Reporter: s.Reporter, Queue: s.Queue, Lease: s.Lease, Namespaces: s.Namespaces, Conditions: s.Conditions(), Tasks: s.Tasks,
	})
	require.NoError(b, err)
	const duration = 2 * time.Minute
	go func() {
		s.Tasks.AwaitSynced(ctx)
		time.AfterFunc(duration, stop)
	}()
	require.NoError(b, s.Run(ctx, role))

	require.GreaterOrEqual(b, len(delays), 2*fleet*119/120)
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(delays)), "ticks")
	b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-late-ms")
	b.ReportMetric(float64(writes.Load())/duration.Seconds(), "writes/s")
	if status, err := os.ReadFile("/proc/self/status"); err == nil {
		// The peak includes the mapped binary, which the sidecars of a node share.
		for field, unit := range map[string]string{"RssAnon:": "private-MB", "VmHWM:": "peak-RSS-MB"} {
			var kibibytes float64
			_, value, _ := strings.Cut(string(status), field)
			_, _ = fmt.Sscan(value, &kibibytes)
			b.ReportMetric(kibibytes*1024/1e6, unit)
		}
	}
}

// fleetAPI lists the fleet, never changes it, and counts the writes of the record.
func fleetAPI(b *testing.B, writes *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		switch query := r.URL.Query(); {
		case r.Method == http.MethodPatch:
			writes.Add(1)
			_, _ = io.WriteString(w, "{}")
		case r.Method == http.MethodPut:
			body, _ := io.ReadAll(r.Body)
			lease := &coordinationv1.Lease{}
			_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(body, nil, lease)
			lease.UID = "uid"
			_ = json.NewEncoder(w).Encode(lease)
		case strings.Contains(r.URL.Path, "/leases/") || query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusNotFound)
		case query.Has("watch"):
			_ = http.NewResponseController(w).Flush()
			select {
			case <-r.Context().Done():
			case <-b.Context().Done():
			}
		default:
			_, _ = io.WriteString(w, `{"metadata":{"resourceVersion":"1"},"items":[`)
			if item := map[string]func(int) runtime.Object{"namespaces": fleetNamespace, "timetriggers": fleetTrigger}[path.Base(r.URL.Path)]; item != nil {
				for i := range fleet {
					_, _ = io.WriteString(w, ","[:min(i, 1)])
					_ = json.NewEncoder(w).Encode(item(i))
				}
			}
			_, _ = io.WriteString(w, "]}")
		}
	}
}

func fleetNamespace(i int) runtime.Object {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("team-", i), UID: uuid.NewUUID(), Labels: settings.Default().Labels()}}
	for _, kind := range []corev1.NamespaceConditionType{condition.Provisioned, condition.Routed, condition.Ready, condition.OnboardingTrace} {
		namespace.Status.Conditions = append(namespace.Status.Conditions, condition.True(kind, reasons.Ready, strings.Repeat("message ", 25)))
	}
	return namespace
}

func fleetTrigger(i int) runtime.Object {
	object := newObject(fmt.Sprint("team-", i), fmt.Sprint("at-", i%60), fmt.Sprint(i%60, " * * * * *"))
	object.UID = uuid.NewUUID()
	return object
}
