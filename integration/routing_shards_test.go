package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

// routingEngine is what calls a function once the bridge has matched the request.
type routingEngine struct {
	// shards says that a stock router behind the bridge does, and not the bridge itself.
	shards bool
}

var stockEngine, defaultEngine = routingEngine{shards: true}, routingEngine{}

// assertAsStock allows each engine its one difference from stock Fission.
func (e routingEngine) assertAsStock(t *testing.T, stock, got routingSight, request string) {
	t.Helper()
	if e.shards {
		assert.Equal(t, stock.behindTheBridge(), got, request)
	} else {
		assert.Equal(t, stock.withConnectionsKept(), got.withConnectionsKept(), request)
	}
}

// components lists those that run a shard for a namespace whose function is being called.
func (e routingEngine) components() []string {
	if e.shards {
		return []string{"executor", "router"}
	}
	return []string{"executor"}
}

// routingTestShards starts the parallel subtests that need an install with routes.engine=stock.
func routingTestShards(t *testing.T) {
	for name, test := range map[string]func(*testing.T){
		"random requests": func(t *testing.T) { routingTestRandom(t, stockEngine) },
		"no 404 window":   func(t *testing.T) { routingTestNo404Window(t, stockEngine) },
		"bad triggers":    func(t *testing.T) { routingTestBadTriggers(t, stockEngine) },
		"metrics":         routingTestMetrics,
		"stuck shard":     routingTestStuckShard,
		"shard life":      routingTestShardLife,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func routingRequireSleepAndWake(t *testing.T, ns *lab.Namespace, path string) {
	router := lab.ComponentPod(t, "router")
	lab.Eventually(t, "the shard to sleep", func() error {
		if len(lab.Shards(t, router, ns.Name)) > 0 {
			return errors.New("it runs")
		}
		return nil
	})
	began := time.Now()
	require.NoError(t, lab.Answers(path, http.StatusOK, ns.Name))
	t.Log("the call that woke the shard took", time.Since(began))
}

func routingTestStuckShard(t *testing.T) {
	const maxHeld, excess = 256, 20
	stuck, neighbour := lab.Managed(t), lab.Managed(t)
	other := routingServe(neighbour)
	function, traffic := routingServe(stuck), lab.Steady(t, other.Path, other.Code)
	shards := lab.Shards(t, lab.ComponentPod(t, "router"), stuck.Name)
	require.Len(t, shards, 1)
	shards[0].Signal(t, syscall.SIGSTOP)
	path := function.Path + "/new"
	stuck.Trigger("", routingTo(function, path))
	routingWaitKnown(t, path)

	replies := make(chan lab.Response)
	for range maxHeld + excess {
		go func() {
			reply, err := lab.Fetch(lab.RouterURL(path))
			assert.NoError(t, err)
			replies <- reply
		}()
	}
	causes := map[string]int{}
	for range maxHeld + excess {
		reply := <-replies
		causes[fmt.Sprint(reply.Status, " ", reply.Header.Get("Retry-After"), " ", strings.TrimSpace(reply.Body))]++
	}
	assert.Equal(t, map[string]int{
		"503 1 nswatcher: 256 requests are already waiting for this namespace's router shard":                                    excess,
		"503 1 nswatcher: this namespace's router shard is not serving the route: it has not loaded the latest triggers in time": maxHeld,
	}, causes)
	traffic.RequireNoFailure(t)

	shards[0].Signal(t, syscall.SIGKILL)
	require.NoError(t, lab.Answers(path, http.StatusOK, stuck.Name), "a call waits for the shard's successor")
}

// routingTestShardLife follows a router shard through the trace of its start, the status command and a crash.
func routingTestShardLife(t *testing.T) {
	ns := lab.Managed(t)
	function := ns.Serve(lab.Function{Code: lab.Echo, Executor: fv1.ExecutorTypeContainer})
	traffic := lab.Steady(t, function.Path, "") // keeps the shard awake
	requireCallIsOneTrace(t, function.Path)
	requireLinkedTrace(t, ns, routerService, "start shard", onboardingTraceID(t, ns))
	lab.Eventually(t, "both shards in the status", func() error {
		return statusMatches(lab.Run(t, "nswatcher", "status", ns.Name), `^`+ns.Name+` +True +Ready +\w+ +1 +executor,router `)
	})
	var status statusList
	require.NoError(t, json.Unmarshal([]byte(lab.Run(t, "nswatcher", "status", ns.Name, "-o", "json")), &status))
	require.Len(t, status.Items, 1)
	assert.Len(t, status.Items[0].Shards, 2)
	traffic.RequireNoFailure(t)

	// The Go runtime ends on SIGABRT as on a panic.
	shards := lab.Shards(t, lab.ComponentPod(t, "router"), ns.Name)
	require.Len(t, shards, 1)
	shards[0].Signal(t, syscall.SIGABRT)
	ns.WaitEvent("ShardFailed", "The router shard")
	ns.WaitReady()
	lab.WaitServed(t, function.Path, "")
	assert.False(t, shards[0].Alive())
}

// routingTestSwitchToDefaultEngine upgrades an install that has router shards, while functions are being called.
func routingTestSwitchToDefaultEngine(t *testing.T) {
	ns := lab.Managed(t)
	pooled, deployed := ns.Serve(lab.Function{}), routingServe(ns)
	web := routingTo(deployed, deployed.Path+"/web")
	web.CreateIngress, web.IngressConfig.Annotations = true, map[string]string{"a": "b"}
	before := routingWaitIngress(t, ns.Trigger("", web).Name, web.RelativeURL)
	traffic := []*lab.Traffic{lab.Steady(t, pooled.Path, pooled.Code), lab.Steady(t, deployed.Path, deployed.Code)}
	stopPosting := routingPostOnKeptConnections(t, deployed.Path)

	lab.Upgrade(t, lab.Install{})
	// Once the new engine has made an Ingress, it has had its chance to touch the old one.
	later := routingTo(deployed, deployed.Path+"/later")
	later.CreateIngress = true
	routingWaitIngress(t, ns.Trigger("", later).Name, later.RelativeURL)
	stopPosting()
	for _, calls := range traffic {
		calls.RequireNoFailure(t)
	}
	assert.Equal(t, before, routingWaitIngress(t, before.Name, web.RelativeURL), "the Ingress is adopted as it is")
	assert.Empty(t, lab.Shards(t, lab.ComponentPod(t, "router"), ""))

	routingPatch(t, ns, before.Name, `{"relativeurl":"`+deployed.Path+`/moved"}`)
	assert.Equal(t, before.UID, routingWaitIngress(t, before.Name, deployed.Path+"/moved").UID)
	routingDelete(t, ns, before.Name)
	routingWaitIngress(t, before.Name, "")
}
