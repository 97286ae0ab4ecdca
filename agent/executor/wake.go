package executor

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"nswatcher/internal/fission"
)

// uidSuffix is how much of a Function's UID ends the name of its Deployment.
const uidSuffix = 17

// wantedFunctions knows for which functions a router is waiting, so that a starting shard launches only their pods.
type wantedFunctions struct {
	mu      sync.Mutex
	waiting map[types.UID]int
	// settingUp has a channel for each function that a shard is setting up as idle, closed at the end of that.
	settingUp map[types.UID]chan struct{}
}

func newWantedFunctions() *wantedFunctions {
	return &wantedFunctions{waiting: map[types.UID]int{}, settingUp: map[types.UID]chan struct{}{}}
}

// want notes the function of a request for an address, until done is called. It first waits for a set-up as idle
// to end, because during one the shard would answer with a Service that has no pods.
func (w *wantedFunctions) want(r *http.Request) (done func()) {
	body, _ := io.ReadAll(r.Body) // The shard refuses a body that is cut short.
	r.Body = io.NopCloser(bytes.NewReader(body))
	var function metav1.PartialObjectMetadata
	_ = json.Unmarshal(body, &function)

	w.mu.Lock()
	w.waiting[function.UID]++
	setUp := w.settingUp[function.UID]
	w.mu.Unlock()
	if setUp != nil {
		select {
		case <-setUp:
		case <-r.Context().Done():
		}
	}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.waiting[function.UID]--; w.waiting[function.UID] == 0 {
			delete(w.waiting, function.UID)
		}
	}
}

// keepIdle is the argument of apifilter.LeaveIdle for one shard. Each of the functions stays idle at most once.
func (w *wantedFunctions) keepIdle(functions map[types.UID]bool) func(types.UID) (func(), bool) {
	return func(function types.UID) (func(), bool) {
		w.mu.Lock()
		defer w.mu.Unlock()
		idle := functions[function] && w.waiting[function] == 0 && w.settingUp[function] == nil
		delete(functions, function)
		if !idle {
			return nil, false
		}
		setUp := make(chan struct{})
		w.settingUp[function] = setUp
		return func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			delete(w.settingUp, function)
			close(setUp)
		}, true
	}
}

// idleFunctions picks those that have been scaled to zero, or all that may be if the namespace was asleep.
// Others get a pod ahead of their first call, as from Fission's own executor.
func idleFunctions(functions []*fission.Function, deployments []*appsv1.Deployment, asleep bool) map[types.UID]bool {
	atZero := map[string]bool{}
	for _, deployment := range deployments {
		atZero[lastOf(deployment.Name)] = ptr.Deref(deployment.Spec.Replicas, 1) == 0
	}
	idle := map[types.UID]bool{}
	for _, function := range functions {
		if !function.Spec.KeepsPods() && (asleep || atZero[lastOf(string(function.UID))]) {
			idle[function.UID] = true
		}
	}
	return idle
}

func lastOf(text string) string { return strings.ToLower(text[max(0, len(text)-uidSuffix):]) }
