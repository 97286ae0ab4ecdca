package apifilter

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	functionUIDLabel = "functionUid"
	// setUpTimeout ends an idle function's setup if the executor never creates its autoscaler.
	setUpTimeout = 5 * time.Second
)

// LeaveIdle keeps a starting executor from launching a pod for each function that is scaled to zero. It creates the
// Deployment with no replicas, and reports it available once. The executor then behaves as if it had scaled
// the function down itself, and scales it up at the first call.
//
// begin says whether a function should stay idle. If so, end is called when the executor has set the function up.
func LeaveIdle(ctx context.Context, namespace string, begin func(function types.UID) (end func(), idle bool)) Rule {
	deployments := "/apis/apps/v1/namespaces/" + namespace + "/deployments"
	autoscalers := "/apis/autoscaling/v2/namespaces/" + namespace + "/horizontalpodautoscalers"
	return func(next http.Handler) http.Handler {
		idle := &idleFunctions{next: next, begin: begin, setUps: map[string]*setUp{}}
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name, isDeployment := strings.CutPrefix(r.URL.Path, deployments+"/")
			switch {
			case r.Method == http.MethodPost && r.URL.Path == deployments:
				idle.createDeployment(ctx, w, r)
			case r.Method == http.MethodPost && r.URL.Path == autoscalers:
				idle.createAutoscaler(w, r)
			case r.Method == http.MethodGet && isDeployment && idle.isFirstGet(name):
				r = withBodyEdit(r, reportAvailable)
				r.Header.Set("Accept", runtime.ContentTypeJSON)
				next.ServeHTTP(w, r)
			default:
				next.ServeHTTP(w, r)
			}
		})
	}
}

type idleFunctions struct {
	next  http.Handler
	begin func(types.UID) (func(), bool)

	mu sync.Mutex
	// setUps has the functions being set up, by the name that their Deployment and their autoscaler share.
	setUps map[string]*setUp
}

type setUp struct {
	end     func()
	fetched bool
}

func (f *idleFunctions) createDeployment(ctx context.Context, w http.ResponseWriter, r *http.Request) {
	deployment, isValid := peekObject(r).(*appsv1.Deployment)
	if !isValid {
		f.next.ServeHTTP(w, r)
		return
	}
	end, idle := f.begin(types.UID(deployment.Labels[functionUIDLabel]))
	if !idle {
		f.next.ServeHTTP(w, r)
		return
	}
	settingUp, finish := context.WithTimeout(ctx, setUpTimeout)
	f.mu.Lock()
	f.setUps[deployment.Name] = &setUp{end: finish}
	f.mu.Unlock()
	context.AfterFunc(settingUp, func() {
		f.mu.Lock()
		delete(f.setUps, deployment.Name)
		f.mu.Unlock()
		end()
	})

	deployment.Spec.Replicas = new(int32(0))
	f.next.ServeHTTP(w, withDeployment(r, deployment))
}

// createAutoscaler is the last step of a function's set-up.
func (f *idleFunctions) createAutoscaler(w http.ResponseWriter, r *http.Request) {
	if autoscaler, isValid := peekObject(r).(interface{ GetName() string }); isValid {
		f.mu.Lock()
		if s := f.setUps[autoscaler.GetName()]; s != nil {
			defer s.end()
		}
		f.mu.Unlock()
	}
	f.next.ServeHTTP(w, r)
}

func (f *idleFunctions) isFirstGet(deployment string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.setUps[deployment]
	if s == nil || s.fetched {
		return false
	}
	s.fetched = true
	return true
}

func reportAvailable(to io.Writer, from io.Reader) error {
	var deployment appsv1.Deployment
	if err := json.NewDecoder(from).Decode(&deployment); err != nil {
		return err
	}
	deployment.Status.AvailableReplicas = 1
	return json.NewEncoder(to).Encode(deployment)
}
