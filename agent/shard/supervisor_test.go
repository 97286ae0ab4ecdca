package shard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"

	"nswatcher/internal/api/reasons"
	"nswatcher/internal/fission"
	"nswatcher/internal/report"
	"nswatcher/internal/settings"
)

const (
	childEnv = "SHARD_TEST_CHILD"
	deadline = 30 * time.Second
	tick     = 10 * time.Millisecond
)

// TestMain doubles as the program that the supervisor runs.
func TestMain(m *testing.M) {
	if os.Getenv(childEnv) == "" {
		// Each test shard then counts the same, however large the race detector makes it.
		minCountedMemory = 40 << 20
		linger = 100 * time.Millisecond
		goleak.VerifyTestMain(m)
		return
	}
	var hoard [][]byte
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(os.Environ()) })
	http.HandleFunc("/grow", func(http.ResponseWriter, *http.Request) { hoard = append(hoard, bytes.Repeat([]byte{1}, 200<<20)) })
	http.HandleFunc("/panic", func(http.ResponseWriter, *http.Request) { go panic("a nil informer") })
	panic(http.ListenAndServe(os.Getenv("METRICS_ADDR"), nil))
}

func supervise(t *testing.T, edit func(*settings.Shards)) *Supervisor {
	t.Helper()
	if _, err := os.Stat("/proc/self/statm"); err != nil {
		t.Skip("shards run only on Linux")
	}
	limits := settings.Default().Shards
	edit(&limits)
	s := New(Options{
		Component: fission.Timer, Command: []string{os.Args[0]}, Limits: limits,
		Env:      []string{childEnv + "=1", "FISSION_RESOURCE_NAMESPACES=default,static", "FISSION_FUNCTION_NAMESPACE=functions"},
		Reporter: report.Reporter{Recorder: &record.FakeRecorder{}}, Changed: func(string) {},
	})
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s
}

func defaults(*settings.Shards) {}

func tenant(name string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}}
}

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func get(address, path string) (body string, answered bool) {
	response, err := client.Get("http://" + address + path)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	content, _ := io.ReadAll(response.Body)
	return string(content), true
}

func answers(address string) bool {
	_, answered := get(address, "/")
	return answered
}

// call waits for the shard, and returns its address and the body.
func call(t *testing.T, s *Supervisor, namespace, path string) (address, body string) {
	t.Helper()
	require.Eventually(t, func() bool {
		address = s.MetricsAddrs()[namespace]
		return address != "" && answers(address)
	}, deadline, time.Millisecond)
	body, _ = get(address, path)
	return address, body
}

func awaitReason(t *testing.T, s *Supervisor, namespace, reason string) {
	t.Helper()
	require.Eventually(t, func() bool { return report.ReasonOf(s.Failure(namespace), "") == reason }, deadline, time.Millisecond)
}

func TestAShardNamesOnlyItsOwnNamespace(t *testing.T) {
	s := supervise(t, defaults)
	s.Allow(tenant("a"), false)
	assert.Empty(t, s.Infos(), "it has no work yet")
	s.Allow(tenant("a"), true)

	_, environment := call(t, s, "a", "/")
	for _, variable := range []string{
		"FISSION_DEFAULT_NAMESPACE=a", "FISSION_RESOURCE_NAMESPACES=a", "FISSION_FUNCTION_NAMESPACE=", "FISSION_BUILDER_NAMESPACE=",
	} {
		assert.Contains(t, environment, `"`+variable+`"`)
	}
	assert.NotContains(t, environment, "static")
	assert.NotContains(t, environment, "=functions")
}

func TestAPanicIsReportedAndTheShardRestarted(t *testing.T) {
	s := supervise(t, defaults)
	s.Allow(tenant("a"), true)
	first, _ := call(t, s, "a", "/panic")
	var failure error
	require.Eventually(t, func() bool { failure = s.Failure("a"); return failure != nil }, deadline, time.Millisecond)
	assert.Equal(t, reasons.ShardFailed, report.ReasonOf(failure, ""))
	assert.ErrorContains(t, failure, "panic: a nil informer")

	second, _ := call(t, s, "a", "/")
	assert.NotEqual(t, first, second)
	assert.NoError(t, s.Failure("a"))
}

func TestStopWaitsAndARecreatedNamespaceGetsANewShard(t *testing.T) {
	s := supervise(t, defaults)
	s.Allow(tenant("a"), true)
	first, _ := call(t, s, "a", "/")

	successor := tenant("a")
	successor.UID = "another"
	s.Allow(successor, true)
	assert.False(t, answers(first))
	second, _ := call(t, s, "a", "/")

	s.Stop("a")
	assert.False(t, answers(second))
	assert.Empty(t, s.Infos())
}

func TestAShardSleepsSoonAfterItsLastWork(t *testing.T) {
	s := supervise(t, defaults)
	s.Allow(tenant("a"), true)
	address, _ := call(t, s, "a", "/")
	s.Allow(tenant("a"), false)
	assert.Eventually(t, func() bool { return len(s.Infos()) == 0 && !answers(address) }, deadline, tick)
}

func TestPastTheBudgetANamespaceIsRefusedUntilThereIsRoom(t *testing.T) {
	s := supervise(t, func(l *settings.Shards) {
		l.MemoryBudget, l.MemoryCap = resource.MustParse("1Gi"), resource.MustParse("1Gi")
	})
	s.Allow(tenant("a"), true)
	call(t, s, "a", "/grow")
	require.Eventually(t, func() bool { return s.Infos()[0].MemoryBytes > 200<<20 }, deadline, tick)
	s.mu.Lock()
	s.options.Limits.MemoryBudget.Set(s.used() + minCountedMemory - 1)
	s.mu.Unlock()

	s.Allow(tenant("b"), true)
	err := s.Failure("b")
	assert.Equal(t, reasons.MemoryBudgetExhausted, report.ReasonOf(err, ""))
	assert.ErrorContains(t, err, "shards.memoryBudget")

	s.Stop("a")
	awaitReason(t, s, "b", "")
	call(t, s, "b", "/")
}

func TestAShardPastItsCapIsStoppedAlone(t *testing.T) {
	s := supervise(t, defaults)
	s.Allow(tenant("greedy"), true)
	s.Allow(tenant("modest"), true)
	modest, _ := call(t, s, "modest", "/")
	greedy, _ := call(t, s, "greedy", "/grow")
	awaitReason(t, s, "greedy", reasons.ShardOverMemoryCap)
	assert.False(t, answers(greedy))
	assert.True(t, answers(modest))
}

func TestLogLinesNameTheirNamespace(t *testing.T) {
	var out strings.Builder
	relay := logRelay{out: &out, namespace: "a", mute: func(line []byte) bool { return bytes.Contains(line, []byte("noise")) }}
	for _, piece := range []string{`{"level":"fatal","ms`, `g":"no list","error":"forbidden"}` + "\nnoise\n\n", `plain "text"`} {
		_, _ = fmt.Fprint(&relay, piece)
	}
	relay.flush()
	assert.Equal(t, `{"shard":"a","level":"fatal","msg":"no list","error":"forbidden"}`+"\n"+`{"shard":"a","msg":"plain \"text\""}`+"\n", out.String())
	assert.Equal(t, "no list: forbidden", relay.fatalMessage)
}
