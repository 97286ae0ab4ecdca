package apifilter

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
)

// versionPrefix starts the resourceVersion of a list that came from a collection. The API server's are numbers.
const versionPrefix = "copy-"

const maxUnwatchedLists = 16

// cacheServer answers lists and watches from a collection, and forwards those that it cannot answer.
type cacheServer struct {
	*collection

	mu sync.Mutex
	// listed holds the last list sent to each informer, keyed by the resourceVersion it will watch from.
	listed map[string]snapshot
	lists  int
}

func (s *cacheServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	version := query.Get("resourceVersion")
	matches, known := s.matcherFor(r)
	objects, _ := s.current(r.Context())
	switch {
	case isWatch(r) && strings.HasPrefix(version, versionPrefix):
		s.watch(w, r, s.takeListed(version), matches)
	case !isWatch(r) && known && objects != nil && query.Has("limit"):
		objects = matching(objects, matches)
		writeList(w, s.kind, s.noteListed(objects), objects)
	case !isWatch(r) && known && objects != nil && r.URL.RawQuery == "":
		writeList(w, s.kind, "", objects) // The executor's reapers ask every few seconds.
	default:
		if strings.HasPrefix(version, versionPrefix) {
			query.Del("resourceVersion")
			r = r.Clone(r.Context())
			r.URL.RawQuery = query.Encode()
		}
		s.upstream.ServeHTTP(w, r)
	}
}

// matcherFor builds a filter from the request's selectors. known is false if they need objects or fields that are not cached.
func (s *cacheServer) matcherFor(r *http.Request) (matches func(*object) bool, known bool) {
	byLabel, labelErr := labels.Parse(r.URL.Query().Get("labelSelector"))
	byField, fieldErr := fields.ParseSelector(r.URL.Query().Get("fieldSelector"))
	if labelErr != nil || fieldErr != nil {
		return nil, false
	}
	const phase = "status.phase"
	known = (s.selector.Empty() || !byLabel.Matches(labels.Set{}) && strings.Contains(byLabel.String(), executorLabel)) &&
		!slices.ContainsFunc(byField.Requirements(), func(required fields.Requirement) bool { return required.Field != phase })
	return func(o *object) bool {
		return byLabel.Matches(labels.Set(o.Metadata.Labels)) && byField.Matches(fields.Set{phase: o.Status.Phase})
	}, known
}

func matching(objects snapshot, matches func(*object) bool) snapshot {
	objects = maps.Clone(objects)
	maps.DeleteFunc(objects, func(_ string, o *object) bool { return !matches(o) })
	return objects
}

func (s *cacheServer) noteListed(objects snapshot) (version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A list that no watch follows must not keep its objects for ever. A watch that comes too late is told to list again.
	delete(s.listed, versionPrefix+strconv.Itoa(s.lists-maxUnwatchedLists))
	s.lists++
	version = versionPrefix + strconv.Itoa(s.lists)
	s.listed[version] = objects
	return version
}

func (s *cacheServer) takeListed(version string) snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.listed, version)
	return s.listed[version]
}

func writeList(w http.ResponseWriter, kind metav1.TypeMeta, version string, objects snapshot) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, `{"apiVersion":%q,"kind":%q,"metadata":{"resourceVersion":%q},"items":[`, kind.APIVersion, kind.Kind+"List", version)
	separator := ""
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		fmt.Fprintf(out, "%s%s", separator, objects[name].whole)
		separator = ","
	}
	fmt.Fprint(out, "]}")
	_ = out.Flush() // A client that gets a broken list asks again.
}

// watch runs until the client leaves or the collection is dropped. The informer then gets Expired and relists.
func (s *cacheServer) watch(w http.ResponseWriter, r *http.Request, sent snapshot, matches func(*object) bool) {
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	for {
		objects, changed := s.current(r.Context())
		if objects == nil || sent == nil || matches == nil {
			expired := apierrors.NewResourceExpired("list again").Status()
			expired.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
			encoded, _ := json.Marshal(expired)
			writeEvent(w, watch.Error, encoded)
			return
		}
		objects = matching(objects, matches)
		writeDifference(w, sent, objects)
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		sent = objects
		select {
		case <-changed:
		case <-r.Context().Done():
			return
		}
	}
}

// writeDifference reports an object that was replaced under the same name as a deletion and an addition.
func writeDifference(w io.Writer, before, after snapshot) {
	for name, old := range before {
		if now := after[name]; now == nil || now.Metadata.UID != old.Metadata.UID {
			writeEvent(w, watch.Deleted, old.whole)
		}
	}
	for name, now := range after {
		if old := before[name]; old == nil || old.Metadata.UID != now.Metadata.UID {
			writeEvent(w, watch.Added, now.whole)
		} else if old.Metadata.ResourceVersion != now.Metadata.ResourceVersion {
			writeEvent(w, watch.Modified, now.whole)
		}
	}
}

func writeEvent(w io.Writer, kind watch.EventType, encoded []byte) {
	_, _ = fmt.Fprintf(w, "{\"type\":%q,\"object\":%s}\n", kind, encoded) // The next flush reports a client that has gone.
}
