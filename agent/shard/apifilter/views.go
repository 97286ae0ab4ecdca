package apifilter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"nswatcher/internal/mirror"
)

// visibility is how much of an object a shard gets.
type visibility int

const (
	wholeObject visibility = iota
	identityOnly
	hidden
)

// summary holds the fields from which a view decides an object's visibility.
type summary struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		Build      string                `json:"buildstatus"`
		Conditions []corev1.PodCondition `json:"conditions"`
	} `json:"status"`
}

// view edits the lists and watches of one collection as they stream by, one object at a time.
type view struct {
	path string
	kind metav1.TypeMeta
	show func(summary) visibility
	// extra, if set, is an object that ends every list.
	extra string
}

func (v view) rule(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.URL.Path != v.path {
			next.ServeHTTP(w, r)
			return
		}
		edit := v.copyList
		if isWatch(r) {
			edit = v.copyWatch
		}
		r = withBodyEdit(r, edit)
		r.Header.Set("Accept", runtime.ContentTypeJSON)
		next.ServeHTTP(w, r)
	})
}

func (v view) copyList(to io.Writer, from io.Reader) error {
	if _, err := fmt.Fprintf(to, `{"apiVersion":%q,"kind":%q,"items":[`, v.kind.APIVersion, v.kind.Kind+"List"); err != nil {
		return err
	}
	separator := ""
	meta, err := mirror.DecodeList(from, func(decoder *json.Decoder) error {
		var object json.RawMessage
		if err := decoder.Decode(&object); err != nil {
			return err
		}
		object, shown, err := v.reduce(object)
		if err != nil || shown == hidden {
			return err
		}
		_, err = fmt.Fprintf(to, "%s%s", separator, object)
		separator = ","
		return err
	})
	if err != nil {
		return err
	}
	if v.extra != "" {
		if _, err := io.WriteString(to, separator+v.extra); err != nil {
			return err
		}
	}
	encoded, err := json.Marshal(meta)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(to, `],"metadata":%s}`, encoded)
	return err
}

func (v view) copyWatch(to io.Writer, from io.Reader) error {
	decoder, encoder := json.NewDecoder(from), json.NewEncoder(to)
	for {
		var event metav1.WatchEvent
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := v.editEvent(&event); err != nil {
			return err
		}
		if err := encoder.Encode(event); err != nil {
			return err
		}
	}
}

func (v view) editEvent(event *metav1.WatchEvent) (err error) {
	switch watch.EventType(event.Type) {
	case watch.Bookmark:
		bookmark := metav1.PartialObjectMetadata{}
		if err := json.Unmarshal(event.Object.Raw, &bookmark); err != nil {
			return err
		}
		bookmark.TypeMeta = v.kind
		event.Object.Raw, err = json.Marshal(bookmark)
	case watch.Added, watch.Modified, watch.Deleted:
		var shown visibility
		if event.Object.Raw, shown, err = v.reduce(event.Object.Raw); shown == hidden {
			// The informer drops the object if it is cached, and advances its resourceVersion either way.
			event.Type = string(watch.Deleted)
		}
	case watch.Error:
	}
	return err
}

// reduce returns the full object, or only its namespace, name, UID and resourceVersion.
func (v view) reduce(object []byte) ([]byte, visibility, error) {
	var about summary
	if err := json.Unmarshal(object, &about); err != nil {
		return nil, hidden, err
	}
	shown := v.show(about)
	if shown == wholeObject {
		return object, shown, nil
	}
	identity, err := json.Marshal(metav1.PartialObjectMetadata{TypeMeta: v.kind, ObjectMeta: metav1.ObjectMeta{
		Namespace: about.Metadata.Namespace, Name: about.Metadata.Name, UID: about.Metadata.UID, ResourceVersion: about.Metadata.ResourceVersion,
	}})
	return identity, shown, err
}

func isWatch(r *http.Request) bool { return r.URL.Query().Get("watch") == "true" }
