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

// uidSuffixLength is how many trailing characters of a Function's UID end the name of its Deployment.
const uidSuffixLength = 17

// wantedFunctions tracks the functions that routers are waiting for, so that a starting shard launches only their pods.
type wantedFunctions struct {
	mu      sync.Mutex
	waiting map[types.UID]int
	// settingUp has a channel for each function that a shard is setting up with zero replicas. It is closed when done.
	settingUp map[types.UID]chan struct{}
}

func newWantedFunctions() *wantedFunctions {
	return &wantedFunctions{waiting: map[types.UID]int{}, settingUp: map[types.UID]chan struct{}{}}
}

// want marks the function in an address request as wanted, until done is called. If a shard is setting it up with zero
// replicas, want waits for that first, because the shard would answer with a Service that has no pods.
func (w *wantedFunctions) want(r *http.Request) (done func()) {
	body, _ := io.ReadAll(r.Body) // The shard refuses a truncated body.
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

// idleFunctions picks the functions that are scaled to zero or, if the shard was asleep, all that can be. The
// others get a pod before their first call, as they would from Fission's own executor.
func idleFunctions(functions []*fission.Function, deployments []*appsv1.Deployment, asleep bool) map[types.UID]bool {
	atZero := map[string]bool{}
	for _, deployment := range deployments {
		atZero[suffixOf(deployment.Name)] = ptr.Deref(deployment.Spec.Replicas, 1) == 0
	}
	idle := map[types.UID]bool{}
	for _, function := range functions {
		if !function.Spec.KeepsPods() && (asleep || atZero[suffixOf(string(function.UID))]) {
			idle[function.UID] = true
		}
	}
	return idle
}

func suffixOf(text string) string { return strings.ToLower(text[max(0, len(text)-uidSuffixLength):]) }
