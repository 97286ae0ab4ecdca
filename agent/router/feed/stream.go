package feed

import (
	"encoding/json"
	"net/http"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"nswatcher/internal/fission"
)

// stream answers one informer's list and watch of one kind, from whatever was last published.
type stream[Spec any] struct {
	kind fission.Kind[Spec]

	mu      sync.Mutex
	current []*fission.Object[Spec]
	// changed is closed and replaced by each publish.
	changed chan struct{}
	// listed is the last list that was served. One watch may continue from it, identified by listVersion.
	listed      []*fission.Object[Spec]
	listVersion int
}

type event[Payload any] struct {
	Type   watch.EventType `json:"type"`
	Object Payload         `json:"object"`
}

func newStream[Spec any](kind fission.Kind[Spec]) *stream[Spec] {
	return &stream[Spec]{kind: kind, changed: make(chan struct{})}
}

// publish replaces the objects. Changes are sent in their order here, after all deletions.
func (s *stream[Spec]) publish(objects []*fission.Object[Spec]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.current = objects
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *stream[Spec]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch query := r.URL.Query(); {
	case query.Has("sendInitialEvents"):
		http.Error(w, "list first, then watch", http.StatusBadRequest) // Informers fall back to that.
	case query.Get("watch") == "true":
		s.watch(w, r)
	default:
		s.list(w)
	}
}

func (s *stream[Spec]) list(w http.ResponseWriter) {
	s.mu.Lock()
	s.listed = s.current
	s.listVersion++
	list := fission.List[Spec]{TypeMeta: typeMeta(s.kind.Name + "List"), ListMeta: metav1.ListMeta{ResourceVersion: listVersion(s.listVersion)}}
	for _, object := range s.listed {
		list.Items = append(list.Items, s.typed(object))
	}
	s.mu.Unlock()
	_ = json.NewEncoder(w).Encode(list) // An informer that gets a broken list asks again.
}

// watch never times out, because Fission's router panics on a deletion that it discovers by relisting.
func (s *stream[Spec]) watch(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	sent, follows := s.listed, r.URL.Query().Get("resourceVersion") == listVersion(s.listVersion)
	if follows {
		s.listed = nil
		s.listVersion++
	}
	s.mu.Unlock()

	out := json.NewEncoder(w)
	if !follows {
		expired := apierrors.NewResourceExpired("list again").Status()
		expired.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		_ = out.Encode(event[metav1.Status]{watch.Error, expired})
		return
	}
	for {
		s.mu.Lock()
		current, changed := s.current, s.changed
		s.mu.Unlock()
		for _, change := range s.difference(sent, current) {
			if out.Encode(change) != nil {
				return
			}
		}
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		sent = current
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

func (s *stream[Spec]) difference(before, after []*fission.Object[Spec]) []event[fission.Object[Spec]] {
	known := make(map[string]*fission.Object[Spec], len(before))
	for _, object := range before {
		known[object.Name] = object
	}
	var deletions, others []event[fission.Object[Spec]]
	for _, object := range after {
		if old := known[object.Name]; old == nil {
			others = append(others, event[fission.Object[Spec]]{watch.Added, s.typed(object)})
		} else if old.ResourceVersion != object.ResourceVersion {
			others = append(others, event[fission.Object[Spec]]{watch.Modified, s.typed(object)})
		}
		delete(known, object.Name)
	}
	// A deletion carries the object as the shard knew it, which decides whether it deletes an Ingress.
	for _, object := range known {
		deletions = append(deletions, event[fission.Object[Spec]]{watch.Deleted, s.typed(object)})
	}
	return append(deletions, others...)
}

func (s *stream[Spec]) typed(object *fission.Object[Spec]) fission.Object[Spec] {
	typed := *object
	typed.TypeMeta = typeMeta(s.kind.Name)
	return typed
}

func typeMeta(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: fission.GroupVersion.String(), Kind: kind}
}

// listVersion has a prefix so that it cannot be mistaken for an object's resourceVersion, which is a number.
func listVersion(count int) string { return "list-" + strconv.Itoa(count) }
