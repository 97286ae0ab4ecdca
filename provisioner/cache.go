package provisioner

import (
	"context"
	"maps"
	"sync"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/mirror"
	"nswatcher/internal/notify"
)

// ObjectState is the state of an object that has a name from the contract: who owns it, and whether it is correct.
type ObjectState uint8

// The possible states.
const (
	Absent ObjectState = iota
	// Sound means that nswatcher owns the object and that it matches the contract.
	Sound
	// Drifted means that nswatcher owns the object and must repair it.
	Drifted
	// Borrowed means that someone else owns the object and that it can be used as it is.
	Borrowed
	// Conflicting means that someone else owns the object and that it cannot be used.
	Conflicting
)

func (s ObjectState) isUsable() bool { return s == Sound || s == Borrowed }
func (s ObjectState) isOurs() bool   { return s == Sound || s == Drifted }

// entry is all that is cached of an object. It is small, so that ten thousand namespaces cost only a few megabytes.
type entry struct {
	state   ObjectState
	version mirror.Version
	created int64
	// madeFor is the namespace UID from the object's annotation. It is interned, so a namespace's entries share one string.
	madeFor unique.Handle[types.UID]
}

func (e entry) isMadeFor(uid types.UID) bool {
	return e.state.isOurs() && e.madeFor == unique.Make(uid)
}

// summary is an entry plus the object's namespace and name, which a reflector needs as a key.
type summary struct {
	metav1.ObjectMeta
	entry
}

// objectCache caches the objects of one kind and name, by namespace. Both the watch and the responses to our own
// requests update it. The newer resourceVersion wins, so a lagging watch does not cause a second write.
type objectCache struct {
	name     string
	classify func(metav1.Object) ObjectState
	changed  func(namespace string)
	// relist asks for a new list, because the desired state has changed and every object must be classified again.
	relist chan struct{}

	mu      sync.RWMutex
	entries map[string]entry
	watched mirror.Version
	synced  bool
	listed  notify.Signal
}

var _ cache.TransformingStore = (*objectCache)(nil)

func (c *objectCache) get(namespace string) entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[namespace]
}

func (c *objectCache) requestRelist() {
	select {
	case c.relist <- struct{}{}:
	default:
	}
}

// observe stores an object from an API response, unless the cache has already seen a newer resourceVersion.
func (c *objectCache) observe(object metav1.Object) ObjectState {
	seen := c.summarize(object)
	c.mu.Lock()
	defer c.mu.Unlock()
	if seen.version >= max(c.watched, c.entries[seen.Namespace].version) {
		c.entries[seen.Namespace] = seen.entry
	}
	return seen.state
}

// forget removes a deleted object, unless the cache holds a newer one.
func (c *objectCache) forget(namespace string, version mirror.Version) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[namespace].version <= version {
		delete(c.entries, namespace)
	}
}

func (c *objectCache) summarize(item any) *summary {
	if done, ok := item.(*summary); ok {
		return done
	}
	object, _ := item.(metav1.Object)
	return &summary{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()},
		entry: entry{
			state: c.classify(object), version: mirror.VersionOf(object.GetResourceVersion()),
			created: object.GetCreationTimestamp().Unix(), madeFor: unique.Make(madeFor(object)),
		},
	}
}

func (c *objectCache) createdAt(namespace string) time.Time {
	if e := c.get(namespace); e.state != Absent {
		return time.Unix(e.created, 0)
	}
	return time.Time{}
}

// HasSynced reports whether the first list has arrived.
func (c *objectCache) HasSynced() bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.synced
}

// AwaitSync waits until HasSynced is true.
func (c *objectCache) AwaitSync(ctx context.Context) bool { return c.listed.Await(ctx, c.HasSynced) }

// The exported methods below are called by cache.Reflector.

func (c *objectCache) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return c.summarize(item), nil }
}

func (c *objectCache) Add(item any) error { return c.Update(item) }

func (c *objectCache) Update(item any) error {
	c.handleEvent(c.summarize(item))
	return nil
}

func (c *objectCache) Delete(item any) error {
	gone := c.summarize(item)
	gone.state = Absent
	c.handleEvent(gone)
	return nil
}

func (c *objectCache) handleEvent(event *summary) {
	if event.Name != c.name {
		return
	}
	c.mu.Lock()
	before := c.entries[event.Namespace]
	c.watched = max(c.watched, event.version)
	stale := event.version < before.version
	switch {
	case stale:
	case event.state == Absent:
		delete(c.entries, event.Namespace)
	default:
		c.entries[event.Namespace] = event.entry
	}
	c.mu.Unlock()
	if !stale && needsReconcile(before, event.entry) {
		c.changed(event.Namespace)
	}
}

func (c *objectCache) Replace(items []any, resourceVersion string) error {
	fresh := make(map[string]entry, len(items))
	for _, item := range items {
		if listed := c.summarize(item); listed.Name == c.name {
			fresh[listed.Namespace] = listed.entry
		}
	}
	c.mu.Lock()
	old := c.entries
	c.entries, c.watched, c.synced = maps.Clone(fresh), mirror.VersionOf(resourceVersion), true
	c.mu.Unlock()
	c.listed.Broadcast()

	for namespace, before := range old {
		if needsReconcile(before, fresh[namespace]) {
			c.changed(namespace)
		}
	}
	for namespace, after := range fresh {
		if _, known := old[namespace]; !known && needsReconcile(entry{}, after) {
			c.changed(namespace)
		}
	}
	return nil
}

func (c *objectCache) Resync() error { return nil }

// needsReconcile ignores the watch event for an object that we have just created, and edits that do not affect us.
func needsReconcile(before, after entry) bool {
	if before.state == Absent {
		return after.state != Absent && after.state != Sound
	}
	return before.state != after.state || before.created != after.created || before.madeFor != after.madeFor
}
