package tenancy

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"

	"nswatcher/internal/fission"
	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
)

// snapshot holds the objects that a client has been sent, by namespace and name.
type snapshot map[string]map[string]*unstructured.Unstructured

// collection answers an informer's cluster-wide lists and watches of one kind. When a namespace is hidden or shown,
// the informer sees its objects being deleted or added.
type collection struct {
	kind   string
	source *mirror.Mirror[*unstructured.Unstructured]
	shows  func(namespace string) bool
	// awaitView returns when shows can be trusted.
	awaitView func(context.Context)

	changed notify.Signal
	mu      sync.Mutex
	// pending has, for each open watch, the namespaces that have changed since it last sent events.
	pending map[*http.Request]sets.Set[string]
	// listed is the last list, until its watch begins. lists is its resourceVersion.
	listed snapshot
	lists  int
}

func newCollection(kind string, source *mirror.Mirror[*unstructured.Unstructured], shows func(string) bool) *collection {
	c := &collection{kind: kind, source: source, shows: shows, pending: map[*http.Request]sets.Set[string]{}}
	source.OnNamespaceChange(c.markChanged)
	return c
}

func (c *collection) markChanged(namespace string) {
	c.mu.Lock()
	for _, namespaces := range c.pending {
		namespaces.Insert(namespace)
	}
	c.mu.Unlock()
	c.changed.Broadcast()
}

func (c *collection) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.awaitView(r.Context())
	if !c.source.AwaitSync(r.Context()) {
		return
	}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	switch query := r.URL.Query(); {
	case query.Get("watch") != "true":
		c.list(w)
	case query.Get("sendInitialEvents") == "true":
		c.watch(w, r, snapshot{}, true)
	default:
		if sent := c.takeList(query.Get("resourceVersion")); sent != nil {
			c.watch(w, r, sent, false)
		} else {
			// What the client has is unknown, as after a restart of the sidecar.
			writeStatus(w, apierrors.NewResourceExpired("list again"))
		}
	}
}

func (c *collection) visibleIn(namespace string) map[string]*unstructured.Unstructured {
	objects := map[string]*unstructured.Unstructured{}
	if c.shows(namespace) {
		for _, object := range c.source.In(namespace) {
			objects[object.GetName()] = object
		}
	}
	return objects
}

func (c *collection) namespaces() sets.Set[string] {
	namespaces := sets.New[string]()
	for _, object := range c.source.All() {
		namespaces.Insert(object.GetNamespace())
	}
	return namespaces
}

func (c *collection) list(w http.ResponseWriter) {
	list, sent := &unstructured.UnstructuredList{}, snapshot{}
	for namespace := range c.namespaces() {
		sent[namespace] = c.visibleIn(namespace)
		for _, object := range sent[namespace] {
			list.Items = append(list.Items, *object)
		}
	}
	c.mu.Lock()
	c.listed = sent
	c.lists++
	list.SetResourceVersion(strconv.Itoa(c.lists))
	c.mu.Unlock()
	list.SetGroupVersionKind(fission.GroupVersion.WithKind(c.kind + "List"))
	_ = json.NewEncoder(w).Encode(list) // A client that gets a broken list asks again.
}

func (c *collection) takeList(version string) (sent snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if version == strconv.Itoa(c.lists) {
		sent, c.listed = c.listed, nil
	}
	return sent
}

// watch sends the difference from sent, and then each change, until the client leaves.
func (c *collection) watch(w http.ResponseWriter, r *http.Request, sent snapshot, endInitialEvents bool) {
	c.swapPending(r, sets.New[string]())
	defer c.swapPending(r, nil)
	events := json.NewEncoder(w)
	for changed := c.namespaces().Union(sets.KeySet(sent)); ; {
		for namespace := range changed {
			now := c.visibleIn(namespace)
			sendDifference(events, sent[namespace], now)
			if sent[namespace] = now; len(now) == 0 {
				delete(sent, namespace)
			}
		}
		if endInitialEvents {
			send(events, watch.Bookmark, c.endOfInitialEvents())
			endInitialEvents = false
		}
		hasChanged := func() bool {
			changed = c.swapPending(r, sets.New[string]())
			return len(changed) > 0
		}
		if http.NewResponseController(w).Flush() != nil || !c.changed.Await(r.Context(), hasChanged) {
			return
		}
	}
}

func (c *collection) swapPending(watch *http.Request, next sets.Set[string]) sets.Set[string] {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.pending[watch]
	if c.pending[watch] = next; next == nil {
		delete(c.pending, watch)
	}
	return last
}

func (c *collection) endOfInitialEvents() *unstructured.Unstructured {
	bookmark := &unstructured.Unstructured{}
	bookmark.SetGroupVersionKind(fission.GroupVersion.WithKind(c.kind))
	bookmark.SetResourceVersion("1")
	bookmark.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	return bookmark
}

// sendDifference reports an object that was replaced under the same name as a deletion and an addition.
func sendDifference(events *json.Encoder, before, after map[string]*unstructured.Unstructured) {
	for name, old := range before {
		if now := after[name]; now == nil || now.GetUID() != old.GetUID() {
			send(events, watch.Deleted, old)
		}
	}
	for name, now := range after {
		if old := before[name]; old == nil || old.GetUID() != now.GetUID() {
			send(events, watch.Added, now)
		} else if old.GetResourceVersion() != now.GetResourceVersion() {
			send(events, watch.Modified, now)
		}
	}
}

func send(events *json.Encoder, kind watch.EventType, object runtime.Object) {
	_ = events.Encode(metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: object}}) // The next flush reports a client that has gone.
}

func writeStatus(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The client has gone if this fails.
}
