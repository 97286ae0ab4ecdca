package exclusive

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	fv1 "github.com/fission/fission/pkg/apis/core/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"nswatcher/integration/lab"
	"nswatcher/integration/lab/echo"
	"nswatcher/integration/lab/routing"
)

// visits collects the answers of a lab.Count function.
type visits struct {
	mutex    sync.Mutex
	byRouter map[string][]echo.Visit
}

func visit(ctx context.Context, router corev1.Pod, path string) (v echo.Visit, _ error) {
	reply, err := routing.Fetch(ctx, "http://"+router.Status.PodIP+":8888"+path)
	if err != nil || reply.Status != http.StatusOK {
		return v, errors.Join(err, fmt.Errorf("HTTP %d %s", reply.Status, reply.Body))
	}
	return v, json.Unmarshal([]byte(reply.Body), &v)
}

// keepVisiting has so many callers at each router, until stop. Calls that fail are left out.
func keepVisiting(t *testing.T, path string, callers int, routers ...corev1.Pod) (_ *visits, stop func()) {
	v := &visits{byRouter: map[string][]echo.Visit{}}
	ctx, cancel := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	for _, router := range slices.Repeat(routers, callers) {
		calling.Go(func() {
			for ctx.Err() == nil {
				made, err := visit(ctx, router, path)
				if err != nil {
					time.Sleep(200 * time.Millisecond)
					continue
				}
				v.mutex.Lock()
				v.byRouter[router.Name] = append(v.byRouter[router.Name], made)
				v.mutex.Unlock()
			}
		})
	}
	stop = func() { cancel(); calling.Wait() }
	t.Cleanup(stop)
	return v, stop
}

// await waits until each of the routers has had five more calls answered.
func (v *visits) await(t *testing.T, routers ...corev1.Pod) {
	t.Helper()
	since := time.Now()
	for _, router := range routers {
		lab.Eventually(t, "answers through "+router.Name, func() error {
			v.mutex.Lock()
			defer v.mutex.Unlock()
			if all := v.byRouter[router.Name]; len(all) < 5 || all[len(all)-5].Start.Before(since) {
				return errors.New("there are too few")
			}
			return nil
		})
	}
}

// peaks returns the most calls that one pod had, and the most pods that had calls at the same moment.
func (v *visits) peaks() (calls int64, pods int) {
	all := slices.Concat(slices.Collect(maps.Values(v.byRouter))...)
	slices.SortFunc(all, func(a, b echo.Visit) int { return a.Start.Compare(b.Start) })
	busyUntil := map[string]time.Time{}
	for _, made := range all {
		maps.DeleteFunc(busyUntil, func(_ string, end time.Time) bool { return end.Before(made.Start) })
		if made.End.After(busyUntil[made.Pod]) {
			busyUntil[made.Pod] = made.End
		}
		calls, pods = max(calls, made.InFlight), max(pods, len(busyUntil))
	}
	return calls, pods
}

func TestExecutorSharesSlotsAmongThreeRouters(t *testing.T) {
	lab.Use(t, lab.Install{})
	scale := func(replicas string) {
		lab.Kubectl(t, "scale", "deployment/router", "--replicas", replicas)
		lab.Settle(t)
	}
	t.Cleanup(func() { scale("1") })
	scale("3")
	ns, routers := lab.Managed(t), lab.Pods(t, lab.FissionNamespace(), "svc=router")
	serve := func(t *testing.T, edit func(*fv1.Function)) lab.Endpoint {
		function := ns.For(t).Serve(lab.Function{Code: lab.Count, Edit: edit})
		for _, router := range routers {
			lab.Eventually(t, router.Name+" to serve the function", func() error {
				_, err := visit(t.Context(), router, function.Path)
				return err
			})
		}
		return function
	}

	t.Run("a busy router leaves another its turn", func(t *testing.T) {
		function := serve(t, func(f *fv1.Function) { f.Spec.Concurrency, f.Spec.FunctionTimeout = 1, 10 })
		busy, stop := keepVisiting(t, function.Path+"?for=100ms", 4, routers[0])
		busy.await(t, routers[0])

		var waits [][2]time.Time
		for range 10 {
			sent := time.Now()
			made, err := visit(t.Context(), routers[1], function.Path)
			require.NoError(t, err)
			assert.EqualValues(t, 1, made.InFlight)
			waits = append(waits, [2]time.Time{sent, made.Start})
		}

		stop()
		for _, wait := range waits {
			ahead := slices.DeleteFunc(slices.Clone(busy.byRouter[routers[0].Name]), func(v echo.Visit) bool { return v.Start.Before(wait[0]) || v.Start.After(wait[1]) })
			assert.LessOrEqual(t, len(ahead), 6, "only the four calls that were there go first, and those that come while the routers report")
		}
	})

	t.Run("a call waits only for its own timeout", func(t *testing.T) {
		function := serve(t, func(f *fv1.Function) { f.Spec.Concurrency, f.Spec.FunctionTimeout = 1, 3 })
		busy, _ := keepVisiting(t, function.Path+"?for=500ms", 1, routers[0])
		busy.await(t, routers[0])

		// One pod cannot do ten seconds of work in time.
		var calls sync.WaitGroup
		var refused atomic.Int64
		began := time.Now()
		for _, router := range slices.Repeat(routers[1:], 5) {
			calls.Go(func() {
				if _, err := visit(t.Context(), router, function.Path+"?for=1s"); err != nil {
					refused.Add(1)
					assert.GreaterOrEqual(t, time.Since(began), 3*time.Second, err)
				}
			})
		}
		calls.Wait()

		assert.Less(t, time.Since(began), 7*time.Second)
		assert.InDelta(t, 7, refused.Load(), 2)
	})

	t.Run("the limits hold through kills, hangs and partitions", func(t *testing.T) {
		function := serve(t, func(f *fv1.Function) { f.Spec.Concurrency, f.Spec.RequestsPerPod = 2, 2 })
		made, stop := keepVisiting(t, function.Path+"?for=150ms", 4, routers...)
		made.await(t, routers...)
		// A router that falls silent may hold a slot at that moment or not. With a call in the pod, it does.
		silence := func(router corev1.Pod, begin, end func()) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			held, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+router.Status.PodIP+":8888"+function.Path+"?for=5s&held="+router.Name, nil)
			require.NoError(t, err)
			go func() { _, _ = lab.Do(held) }()
			routing.WaitCalled(t, ns.For(t), function.Name, "/?"+held.URL.RawQuery)
			before := lab.Snapshot(t, ns.Name, "functionName="+function.Name)
			func() {
				begin()
				defer end()
				lab.Eventually(t, "the silent router's pod to be replaced", func() error {
					now := lab.Snapshot(t, ns.Name, "functionName="+function.Name)
					if len(now) != 2 || maps.Equal(now, before) {
						return fmt.Errorf("the pods are %v", now)
					}
					return nil
				})
				made.await(t, routers[0])
			}()
			made.await(t, routers...)
		}

		lab.KillSidecars(t, "executor")
		lab.Settle(t)
		made.await(t, routers...)

		hung := lab.Agent(t, &routers[1])
		silence(routers[1], func() { hung.Signal(t, syscall.SIGSTOP) }, func() { hung.Signal(t, syscall.SIGCONT) })

		partition := func(action string) func() {
			return func() {
				lab.Run(t, "nsenter", "--target", strconv.Itoa(lab.Processes(t, &routers[2], "router")[0].PID), "--net",
					"iptables", action, "OUTPUT", "-p", "tcp", "--dport", "8890", "-j", "DROP")
			}
		}
		silence(routers[2], partition("--insert"), partition("--delete"))

		lab.Agent(t, &routers[0]).Signal(t, syscall.SIGKILL)
		made.await(t, routers...)

		stop()
		calls, pods := made.peaks()
		assert.EqualValues(t, 2, calls, "the most calls in one pod")
		assert.Equal(t, 2, pods, "the most pods at work")
	})
}
