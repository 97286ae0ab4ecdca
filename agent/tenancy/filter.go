package tenancy

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"nswatcher/agent/shard/apifilter"
	"nswatcher/agent/sidecar"
	"nswatcher/internal/api/names"
	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
)

// syncTimeout is how long a starting Fission container waits for the Namespace cache. Without it, every tenant is shown.
const syncTimeout = 10 * time.Second

// filteredKinds has the kind that makes each component serve a namespace. The router still sees all Functions,
// so that events that are already on their way are delivered.
var filteredKinds = map[fission.Component]metav1.APIResource{
	fission.Router:      {Name: "httptriggers", Kind: "HTTPTrigger"},
	fission.Timer:       {Name: "timetriggers", Kind: "TimeTrigger"},
	fission.KubeWatcher: {Name: "kuberneteswatchtriggers", Kind: "KubernetesWatchTrigger"},
	fission.Kafka:       {Name: "messagequeuetriggers", Kind: "MessageQueueTrigger"},
	fission.KEDA:        {Name: "messagequeuetriggers", Kind: "MessageQueueTrigger"},
	fission.Canary:      {Name: "canaryconfigs", Kind: "CanaryConfig"},
}

// ServeFilter serves the API server to the Fission container, on the address in the kubeconfig that injection gave it.
// With a nil view it changes nothing.
func ServeFilter(tasks *sidecar.Tasks, config *rest.Config, component fission.Component, view *View) error {
	secret, err := apifilter.ReadSecret(names.SharedKubeconfig)
	if err != nil {
		return err
	}
	upstream, err := apifilter.Upstream(config)
	if err != nil {
		return err
	}
	handler := upstream
	if view != nil {
		client, err := dynamic.NewForConfig(config)
		if err != nil {
			return fmt.Errorf("making a client for the API filter: %w", err)
		}
		kind := filteredKinds[component]
		objects := newCollection(kind.Kind, watchWhole(client.Resource(fission.GroupVersion.WithResource(kind.Name)), kind.Name), view.Shows)
		objects.awaitView = func(ctx context.Context) {
			view.AwaitSync(ctx)
			ctx, cancel := context.WithTimeout(ctx, syncTimeout)
			defer cancel()
			tasks.AwaitSynced(ctx)
		}
		view.OnChange(objects.markChanged)
		tasks.WatchInBackground(objects.source)
		handler = filter(upstream, kind.Name, objects)
	}
	_, err = tasks.Serve("tcp", FilterAddress, http.StripPrefix("/"+secret, handler))
	return err
}

// FilterAddress is where ServeFilter listens.
var FilterAddress = net.JoinHostPort("127.0.0.1", strconv.Itoa(names.FilterPort))

func filter(upstream http.Handler, resource string, objects *collection) http.Handler {
	everywhere := "/apis/" + fission.GroupVersion.String() + "/" + resource
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		switch {
		case r.Method == http.MethodGet && r.URL.Path == everywhere && query.Get("labelSelector") == "" && query.Get("fieldSelector") == "":
			objects.ServeHTTP(w, r)
		case httpRoutePath.MatchString(r.URL.Path) && (r.Method == http.MethodDelete || r.Method == http.MethodPut):
			guardHTTPRoute(w, r, upstream, objects)
		default:
			upstream.ServeHTTP(w, r)
		}
	})
}

// watchWhole keeps every field, because the objects are passed on to Fission.
func watchWhole(client dynamic.ResourceInterface, resource string) *mirror.Mirror[*unstructured.Unstructured] {
	return mirror.New(mirror.Persistent(resource, &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return client.List(ctx, options)
		},
		WatchFuncWithContext: client.Watch,
	}), &unstructured.Unstructured{}, nil)
}
