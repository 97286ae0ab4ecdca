package routing

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"nswatcher/integration/lab"
)

// CheckLimits sends each call to the next of the routers, which are given as URLs.
func CheckLimits(t *testing.T, ns *lab.Namespace, routers []string) {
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
		hangUps = append(hangUps, occupy(t, ns, limited, next(limited, fmt.Sprint("?for=5m&held=", calls))))
	}
	held := map[string]int{}
	for _, call := range ns.Calls(limited.Name) {
		if call.URI != "/" {
			held[call.Pod]++
		}
	}
	assert.Equal(t, []int{2, 2}, slices.Collect(maps.Values(held)), "calls in flight in each pod")

	// A fifth gets no pod.
	var fifth sync.WaitGroup
	defer fifth.Wait()
	url := next(limited, "?fifth")
	fifth.Go(func() {
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		reply, err := Fetch(ctx, url)
		assert.ErrorIs(t, err, context.DeadlineExceeded, "the call ended with HTTP %d %s", reply.Status, reply.Body)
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

// occupy starts a call to a lab.Hold function, and returns once the call is in a pod.
func occupy(t *testing.T, ns *lab.Namespace, function lab.Endpoint, url string) (hangUp func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	var call sync.WaitGroup
	call.Go(func() {
		reply, err := Fetch(ctx, url)
		assert.ErrorIs(t, err, context.Canceled, "the call ended with HTTP %d %s", reply.Status, reply.Body)
	})
	hangUp = func() { cancel(); call.Wait() }
	t.Cleanup(hangUp)
	_, query, _ := strings.Cut(url, "?")
	WaitCalled(t, ns, function.Name, "/?"+query)
	return hangUp
}

// Failure is the body of every error that Fission's router reports itself, unless debugEnv is set.
const Failure = "error sending request to function"

// Holder is a function whose one pod can keep several long calls open.
var Holder = lab.Function{Code: lab.Hold, Edit: func(f *fv1.Function) { f.Spec.FunctionTimeout, f.Spec.RequestsPerPod = 120, 10 }}

// HoldCalls keeps calls to a Holder open until release, and fails the test if one ends earlier.
func HoldCalls(t *testing.T, ns *lab.Namespace, function lab.Endpoint, count int) (release func()) {
	t.Helper()
	want := len(ns.Calls(function.Name)) + count
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	release = func() {
		cancel()
		calls.Wait()
	}
	t.Cleanup(release)
	for range count {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, lab.RouterURL(function.Path+"?for=110s"), nil)
		require.NoError(t, err)
		calls.Go(func() {
			response, err := lab.Do(request)
			assert.ErrorIs(t, err, context.Canceled, "an accepted call ended with HTTP %d %s", response.Status, response.Body)
		})
	}
	lab.Eventually(t, "the calls to arrive", func() error {
		if got := len(ns.Calls(function.Name)); got < want {
			return fmt.Errorf("%d of %d have", got, want)
		}
		return nil
	})
	return release
}

// RequireLimited checks that a reply is the refusal of a namespace at its limit.
func RequireLimited(t *testing.T, refusal lab.Response, limit int) {
	t.Helper()
	require.Equal(t, http.StatusTooManyRequests, refusal.Status, refusal.Body)
	assert.NotEmpty(t, refusal.Header.Get("Retry-After"))
	assert.Contains(t, refusal.Body, fmt.Sprint(limit, " calls in flight"))
}
