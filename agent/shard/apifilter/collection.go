package apifilter

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"nswatcher/internal/mirror"
)

const (
	// maxCollectionBytes bounds what a tenant can make the sidecar hold. A larger collection is left to the API server.
	maxCollectionBytes = 1 << 20
	// If more than listAbove objects have changed, one list is cheaper than getting each.
	listAbove                = 4
	firstRetry, longestRetry = 50 * time.Millisecond, 2 * time.Second
)

var errTooLarge = errors.New("the reply is too large to keep")

// object is an API object as JSON, plus the fields that selectors and deferred watches read.
type object struct {
	whole    []byte
	Kind     string `json:"kind"`
	Metadata struct {
		Name            string            `json:"name"`
		UID             types.UID         `json:"uid"`
		ResourceVersion string            `json:"resourceVersion"`
		Labels          map[string]string `json:"labels"`
	} `json:"metadata"`
	Spec struct {
		Secrets    []struct{} `json:"secrets"`
		ConfigMaps []struct{} `json:"configmaps"`
		Invoke     struct {
			Execution struct {
				ExecutorType string `json:"ExecutorType"`
			} `json:"ExecutionStrategy"`
		} `json:"InvokeStrategy"`
	} `json:"spec"`
	Status struct {
		Phase string `json:"phase"`
	} `json:"status"`
}

// snapshot is an immutable set of objects by name. Nil means that the API server must answer.
type snapshot map[string]*object

// collection is a copy of one kind of object in one namespace. It needs no watch of its own: it lists the objects
// once, and gets one again whenever the sidecar's cluster-wide watch reports a change to it.
type collection struct {
	path     string
	kind     metav1.TypeMeta
	selector labels.Selector
	upstream http.Handler
	// loaded is closed after the first list, even if that has failed.
	loaded chan struct{}
	wake   chan struct{}

	mu      sync.Mutex
	objects snapshot
	stale   map[string]bool
	// changed is closed and replaced with each new snapshot.
	changed chan struct{}
}

func newCollection(path string, kind metav1.TypeMeta, selector labels.Selector, upstream http.Handler) *collection {
	return &collection{
		path: path, kind: kind, selector: selector, upstream: upstream,
		loaded: make(chan struct{}), wake: make(chan struct{}, 1), stale: map[string]bool{}, changed: make(chan struct{}),
	}
}

func (c *collection) markStale(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stale != nil {
		c.stale[name] = true
	}
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// current returns the latest snapshot, waiting for the first list if necessary.
func (c *collection) current(ctx context.Context) (_ snapshot, changed <-chan struct{}) {
	select {
	case <-c.loaded:
	case <-ctx.Done():
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.objects, c.changed
}

func (c *collection) publish(objects snapshot) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects = objects; objects == nil {
		c.stale = nil
	}
	close(c.changed)
	c.changed = make(chan struct{})
}

func (c *collection) takeStale(into map[string]bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(into, c.stale)
	clear(c.stale)
}

// run keeps the copy up to date until ctx ends. It gives up if the first list fails, or the objects grow too large.
func (c *collection) run(ctx context.Context) {
	objects, _ := c.list(ctx)
	c.publish(objects)
	close(c.loaded)

	stale := map[string]bool{}
	pauses := backoff.NewExponentialBackOff(backoff.WithInitialInterval(firstRetry), backoff.WithMaxInterval(longestRetry), backoff.WithMaxElapsedTime(0))
	for objects != nil {
		var retry <-chan time.Time
		if c.takeStale(stale); len(stale) > 0 {
			fresh, err := c.refresh(ctx, objects, stale)
			if err == nil || errors.Is(err, errTooLarge) {
				objects, stale = fresh, map[string]bool{}
				pauses.Reset()
				c.publish(objects)
				continue
			}
			retry = time.After(pauses.NextBackOff())
		}
		wake := c.wake
		if retry != nil {
			wake = nil
		}
		select {
		case <-wake:
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}

func (c *collection) refresh(ctx context.Context, objects snapshot, stale map[string]bool) (snapshot, error) {
	if len(stale) > listAbove {
		return c.list(ctx)
	}
	objects = maps.Clone(objects)
	for name := range stale {
		delete(objects, name)
		body, err := c.get(ctx, c.path+"/"+name)
		if err == nil && body != nil {
			err = c.add(objects, body)
		}
		if err != nil {
			return nil, err
		}
	}
	size := 0
	for _, o := range objects {
		size += len(o.whole)
	}
	if size > maxCollectionBytes {
		return nil, errTooLarge
	}
	return objects, nil
}

func (c *collection) list(ctx context.Context) (snapshot, error) {
	body, err := c.get(ctx, c.path+"?"+url.Values{"labelSelector": {c.selector.String()}}.Encode())
	if err != nil {
		return nil, err
	}
	objects := snapshot{}
	_, err = mirror.DecodeList(bytes.NewReader(body), func(decoder *json.Decoder) error {
		var item json.RawMessage
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		return c.add(objects, item)
	})
	if err != nil {
		return nil, err
	}
	return objects, nil
}

func (c *collection) add(objects snapshot, encoded []byte) error {
	o := &object{whole: bytes.TrimSpace(encoded)}
	if err := json.Unmarshal(o.whole, o); err != nil {
		return err
	}
	if o.Kind == "" {
		// The items of a list of a built-in kind lack their type, which a watch event needs.
		o.whole = fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,%s`, c.kind.APIVersion, c.kind.Kind, o.whole[1:])
	}
	if c.selector.Matches(labels.Set(o.Metadata.Labels)) {
		objects[o.Metadata.Name] = o
	}
	return nil
}

// get returns nil for an object that does not exist.
func (c *collection) get(ctx context.Context, target string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	switch reply := bufferReplyUpTo(c.upstream, request, maxCollectionBytes); {
	case reply.overflowed:
		return nil, errTooLarge
	case reply.status == http.StatusNotFound:
		return nil, nil
	case reply.status != http.StatusOK:
		return nil, fmt.Errorf("the API server answered %d", reply.status)
	default:
		return reply.body.Bytes(), nil
	}
}
