package integration

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

func TestRoutingKeepsAFunctionsLimits(t *testing.T) {
	lab.Parallel(t)
	for name, namespace := range map[string]func(testing.TB) *lab.Namespace{"static": lab.Static, "managed": lab.Managed} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			routingTestLimits(t, namespace(t), []string{lab.RouterURL("")})
		})
	}
}

// routingTestLimits sends each call to the next of the routers, which are given as URLs.
func routingTestLimits(t *testing.T, ns *lab.Namespace, routers []string) {
	calls := 0
	next := func(function lab.Endpoint, query string) string {
		calls++
		return routers[calls%len(routers)] + function.Path + query
	}
	once := ns.Deploy(lab.Function{Code: lab.Hold, Edit: func(f *fv1.Function) { f.Spec.OnceOnly = true }})
	limited := ns.Deploy(lab.Function{Code: lab.Hold, Edit: func(f *fv1.Function) {
		f.Spec.RequestsPerPod, f.Spec.Concurrency, f.Spec.FunctionTimeout = 2, 2, 300
	}})
	for _, router := range routers {
		lab.Eventually(t, router+" to serve the function", func() error {
			reply, err := lab.Fetch(router + limited.Path)
			if err == nil && reply.Status != http.StatusOK {
				return fmt.Errorf("HTTP %d %s", reply.Status, reply.Body)
			}
			return err
		})
	}

	// Two pods take two calls each.
	var hangUps []func()
	for range 4 {
		hangUps = append(hangUps, routingOccupy(t, ns, limited, next(limited, fmt.Sprint("?for=5m&held=", calls))))
	}
	held := map[string]int{}
	for _, call := range ns.Calls(limited.Name) {
		if call.URI != "/" {
			held[call.Pod]++
		}
	}
	assert.Equal(t, []int{2, 2}, slices.Collect(maps.Values(held)), "calls in flight in each pod")

	// The executor refuses a fifth with 429. Fission's router asks again for 15 s, and then answers 500.
	var fifth sync.WaitGroup
	defer fifth.Wait()
	url := next(limited, "?fifth")
	fifth.Go(func() {
		reply, err := lab.Fetch(url)
		assert.NoError(t, err)
		assert.Equal(t, http.StatusInternalServerError, reply.Status)
		assert.Equal(t, routingFailure, reply.Body)
	})

	// Meanwhile, every call to the other function gets a pod of its own. One router is called twice.
	pods := map[string]bool{}
	for range len(routers) + 1 {
		reply, err := lab.Fetch(next(once, ""))
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, reply.Status, reply.Body)
		pods[reply.Body] = true
	}
	assert.Len(t, pods, len(routers)+1, "pods of the onceOnly function")
	fifth.Wait()

	// A place that one router gives up is open to every router.
	hangUps[0]()
	for range routers {
		reply, err := lab.Fetch(next(limited, ""))
		require.NoError(t, err)
		assert.Contains(t, held, reply.Body, "HTTP %d", reply.Status)
	}
	assert.Len(t, lab.Pods(t, ns.Name, "functionName="+limited.Name), 2)
}

// routingOccupy starts a call to a lab.Hold function, and returns once the call is in a pod.
func routingOccupy(t *testing.T, ns *lab.Namespace, function lab.Endpoint, url string) (hangUp func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var call sync.WaitGroup
	call.Go(func() {
		reply, err := routingFetch(ctx, url)
		assert.ErrorIs(t, err, context.Canceled, "the call ended with HTTP %d %s", reply.Status, reply.Body)
	})
	hangUp = func() { cancel(); call.Wait() }
	t.Cleanup(hangUp)
	_, query, _ := strings.Cut(url, "?")
	routingWaitCalled(t, ns, function.Name, "/?"+query)
	return hangUp
}
