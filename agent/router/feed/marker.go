package feed

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"nswatcher/internal/fission"
	"nswatcher/routerbridge"
)

// markerName is not a valid Kubernetes name, so it cannot clash with a user's object.
const markerName = "_nswatcher-"

var probeClient = &http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{IdleConnTimeout: 5 * time.Second}}

// marker is a synthetic trigger and function, sent after each batch of real ones. Fission's router can route the
// trigger only once it has read both watches that far. The trigger allows no method, so its path changes
// from 404 to 405 without running a handler, and leaves no log line, metric or span.
type marker struct {
	namespace string
	// batch numbers the path, and functionBatch the function.
	batch, functionBatch int
	// copies and shuffle work around catch-all triggers. In gorilla/mux a later route for the same path on another host
	// turns a 405 back into 404, and Fission orders routes at random on each change. So the trigger is sent in several
	// copies, and a new value of shuffle makes Fission reorder them.
	copies, shuffle int
}

func (m marker) path() string { return routerbridge.UnclaimedPath + "/" + strconv.Itoa(m.batch) }

func (m marker) function() *Function {
	name := markerName + strconv.Itoa(m.functionBatch)
	return &Function{ObjectMeta: metav1.ObjectMeta{Namespace: m.namespace, Name: name, ResourceVersion: name}, Spec: json.RawMessage("{}")}
}

func (m marker) triggers() []*fission.HTTPTrigger {
	triggers := make([]*fission.HTTPTrigger, m.copies)
	for i := range triggers {
		triggers[i] = &fission.HTTPTrigger{
			ObjectMeta: metav1.ObjectMeta{Namespace: m.namespace, Name: markerName + strconv.Itoa(i), ResourceVersion: fmt.Sprint(m.batch, ".", m.shuffle)},
			Spec:       fission.HTTPTriggerSpec{RelativeURL: m.path(), Function: fission.FunctionReference{Type: "name", Name: m.function().Name}},
		}
	}
	return triggers
}

// copiesFor returns enough copies, up to 256, for an 8 in 9 chance that one is ordered after all catch-all triggers.
func copiesFor(catchAlls int) int { return min(1+8*catchAlls, 256) }

func (m marker) isLoaded(ctx context.Context, address string) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, "http://"+address+m.path(), nil)
	if err != nil {
		return false
	}
	request.Host = "marker.invalid"
	response, err := probeClient.Do(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusMethodNotAllowed
}
