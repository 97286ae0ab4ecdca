package executor

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	authenticationv1 "k8s.io/api/authentication/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	"nswatcher/internal/notify"
)

// kinds has the types of the resources that the executor uses. It reads only the metadata of Secrets and ConfigMaps.
var kinds = map[string]metav1.TypeMeta{
	"pods":                     {APIVersion: "v1", Kind: "Pod"},
	"services":                 {APIVersion: "v1", Kind: "Service"},
	"deployments":              {APIVersion: "apps/v1", Kind: "Deployment"},
	"horizontalpodautoscalers": {APIVersion: "autoscaling/v2", Kind: "HorizontalPodAutoscaler"},
	"leases":                   {APIVersion: "coordination.k8s.io/v1", Kind: "Lease"},
	"functions":                {APIVersion: "fission.io/v1", Kind: "Function"},
	"environments":             {APIVersion: "fission.io/v1", Kind: "Environment"},
	"packages":                 {APIVersion: "fission.io/v1", Kind: "Package"},
	"secrets":                  {APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
	"configmaps":               {APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"},
}

var apiPath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/v\d(?:/namespaces/([^/]+))?/([^/]+)(?:/([^/]+))?(/scale)?$`)

type storeKey struct{ resource, namespace, name string }

type change struct {
	storeKey
	before, after *unstructured.Unstructured
}

// write is a request that the executor has made, other than a read.
type write struct {
	storeKey
	method, body string
}

// apiServer keeps objects in memory, with resourceVersions, selectors and watches. It runs no controllers.
type apiServer struct {
	changed notify.Signal

	mu      sync.Mutex
	objects map[storeKey]*unstructured.Unstructured
	// changes has the change that made resourceVersion n at index n-1.
	changes []change
	writes  []write
	// admit may refuse a write. It runs without the lock.
	admit func(write) *apierrors.StatusError
}

func encode[T any](value T) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}

func decode[T any](encoded []byte) (value T) {
	if err := json.Unmarshal(encoded, &value); err != nil {
		panic(err)
	}
	return value
}

func (s *apiServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	path := apiPath.FindStringSubmatch(r.URL.Path)
	key := storeKey{resource: path[2], namespace: path[1], name: path[3]}
	body, _ := io.ReadAll(r.Body)
	w.Header().Set("Content-Type", "application/json")
	var reply []byte
	var refusal *apierrors.StatusError
	switch {
	case key.resource == "tokenreviews":
		reply = reviewToken(decode[authenticationv1.TokenReview](body))
	case r.URL.Query().Has("sendInitialEvents"):
		refusal = apierrors.NewBadRequest("lists are not streamed")
	case r.Method == http.MethodGet && key.name == "":
		s.listOrWatch(w, r, key)
	case path[4] != "":
		reply, refusal = s.scale(key, decode[autoscalingv1.Scale](body))
	default:
		reply, refusal = s.request(write{storeKey: key, method: r.Method, body: string(body)})
	}
	if refusal != nil {
		refusal.ErrStatus.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		w.WriteHeader(int(refusal.ErrStatus.Code))
		reply = encode(refusal.ErrStatus)
	}
	_, _ = w.Write(reply)
}

// reviewToken takes a token to be its ServiceAccount's namespace and name, its audience and its pod's UID.
func reviewToken(review authenticationv1.TokenReview) []byte {
	if fields := strings.Fields(review.Spec.Token); len(fields) >= 2 {
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: fields[1:2], User: authenticationv1.UserInfo{
			Username: "system:serviceaccount:" + fields[0], Extra: map[string]authenticationv1.ExtraValue{podUIDClaim: fields[2:]},
		}}
	}
	return encode(review)
}

func (s *apiServer) scale(key storeKey, scale autoscalingv1.Scale) ([]byte, *apierrors.StatusError) {
	reply, refusal := s.request(write{storeKey: key, method: http.MethodPatch, body: fmt.Sprintf(`{"spec":{"replicas":%d}}`, scale.Spec.Replicas)})
	if refusal == nil {
		scale.ObjectMeta = decode[metav1.PartialObjectMetadata](reply).ObjectMeta
	}
	return encode(scale), refusal
}

func (s *apiServer) request(w write) ([]byte, *apierrors.StatusError) {
	if w.method == http.MethodPost {
		w.name = decode[metav1.PartialObjectMetadata]([]byte(w.body)).Name
	}
	s.mu.Lock()
	admit := s.admit
	if w.method != http.MethodGet && w.resource != "leases" {
		s.writes = append(s.writes, w)
	}
	s.mu.Unlock()
	if admit != nil && w.method != http.MethodGet {
		if refusal := admit(w); refusal != nil {
			return nil, refusal
		}
	}
	return s.apply(w)
}

func (s *apiServer) apply(w write) (_ []byte, _ *apierrors.StatusError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, body, resource := s.objects[w.storeKey], []byte(w.body), schema.GroupResource{Resource: w.resource}
	switch {
	case w.method == http.MethodPost && before != nil:
		return nil, apierrors.NewAlreadyExists(resource, w.name)
	case w.method != http.MethodPost && w.resource != "leases" && before == nil, w.method == http.MethodGet && before == nil:
		return nil, apierrors.NewNotFound(resource, w.name)
	case w.method == http.MethodGet:
		return encode(before), nil
	case w.method == http.MethodDelete:
		s.store(w.storeKey, nil)
		return encode(before), nil
	case w.method == http.MethodPatch:
		body, _ = jsonpatch.MergePatch(encode(before), body)
	}
	after := &unstructured.Unstructured{}
	if err := json.Unmarshal(body, &after.Object); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if before != nil && after.GetResourceVersion() != before.GetResourceVersion() {
		return nil, apierrors.NewConflict(resource, w.name, errors.New("the object has been modified"))
	}
	s.store(w.storeKey, after)
	return encode(after), nil
}

func (s *apiServer) store(key storeKey, after *unstructured.Unstructured) {
	before, version := s.objects[key], strconv.Itoa(len(s.changes)+1)
	delete(s.objects, key)
	if after != nil {
		after.SetAPIVersion(kinds[key.resource].APIVersion)
		after.SetKind(kinds[key.resource].Kind)
		after.SetNamespace(key.namespace)
		after.SetName(key.name)
		after.SetResourceVersion(version)
		if before == nil {
			after.SetUID(cmp.Or(after.GetUID(), types.UID("uid-"+version)))
			after.SetCreationTimestamp(metav1.Now())
		}
		s.objects[key] = after
	}
	s.changes = append(s.changes, change{storeKey: key, before: before, after: after})
	s.changed.Broadcast()
}

func (s *apiServer) listOrWatch(w http.ResponseWriter, r *http.Request, scope storeKey) {
	selector, _ := labels.Parse(r.URL.Query().Get("labelSelector"))
	matches := func(key storeKey, object *unstructured.Unstructured) bool {
		return object != nil && key.resource == scope.resource && (scope.namespace == "" || key.namespace == scope.namespace) && selector.Matches(labels.Set(object.GetLabels()))
	}
	if !r.URL.Query().Has("watch") {
		list := &unstructured.UnstructuredList{}
		list.SetAPIVersion(kinds[scope.resource].APIVersion)
		list.SetKind(kinds[scope.resource].Kind + "List")
		s.mu.Lock()
		list.SetResourceVersion(strconv.Itoa(len(s.changes)))
		for key, object := range s.objects {
			if matches(key, object) {
				list.Items = append(list.Items, *object)
			}
		}
		s.mu.Unlock()
		_, _ = w.Write(encode(list))
		return
	}
	seen, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	s.changed.Await(r.Context(), func() bool {
		s.mu.Lock()
		changes := s.changes[seen:]
		s.mu.Unlock()
		for _, c := range changes {
			seen++
			event, object := watch.Modified, c.after
			switch did, does := matches(c.storeKey, c.before), matches(c.storeKey, c.after); {
			case !did && !does:
				continue
			case !did:
				event = watch.Added
			case !does:
				event, object = watch.Deleted, c.before.DeepCopy()
				object.SetResourceVersion(strconv.Itoa(seen))
			}
			_, _ = fmt.Fprintf(w, `{"type":%q,"object":%s}`+"\n", event, encode(object))
		}
		return http.NewResponseController(w).Flush() != nil
	})
}

// takeWrites returns the executor's writes since the last call.
func (s *apiServer) takeWrites() (writes []write) {
	s.mu.Lock()
	defer s.mu.Unlock()
	writes, s.writes = s.writes, nil
	return writes
}

func (s *apiServer) setAdmit(admit func(write) *apierrors.StatusError) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.admit = admit
}

// stored returns the objects of a resource in the tenant's namespace, by name.
func stored[T any](w *world, resource string) map[string]T {
	w.api.mu.Lock()
	defer w.api.mu.Unlock()
	objects := map[string]T{}
	for key, object := range w.api.objects {
		if key.resource == resource && key.namespace == home {
			objects[key.name] = decode[T](encode(object))
		}
	}
	return objects
}

// change makes a write as someone other than the executor, and waits until that has had its effects.
func (w *world) change(method string, key storeKey, body string) {
	w.t.Helper()
	_, refusal := w.api.apply(write{storeKey: key, method: method, body: body})
	require.Nil(w.t, refusal)
	synctest.Wait()
}

func (w *world) create(resource, name, body string) {
	w.t.Helper()
	w.change(http.MethodPost, storeKey{resource, home, name}, body)
}

func (w *world) patch(resource, name, body string) {
	w.t.Helper()
	w.change(http.MethodPatch, storeKey{resource, home, name}, body)
}

func (w *world) remove(resource, name string) {
	w.t.Helper()
	w.change(http.MethodDelete, storeKey{resource, home, name}, "")
}
