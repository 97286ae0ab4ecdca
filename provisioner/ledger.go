package provisioner

import (
	"maps"
	"sync"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"nswatcher/internal/mirror"
)

// Standing is how an object with one of our names compares with the contract.
type Standing uint8

// The standings.
const (
	Absent Standing = iota
	// Sound is ours, and as the contract wants it.
	Sound
	// Drifted is ours, and needs repair.
	Drifted
	// Borrowed is someone else's, and serves.
	Borrowed
	// Conflicting is someone else's, and does not serve.
	Conflicting
)

func (s Standing) serves() bool { return s == Sound || s == Borrowed }
func (s Standing) isOurs() bool { return s == Sound || s == Drifted }

// entry is all that is remembered of an object, so that ten thousand namespaces cost a few megabytes.
type entry struct {
	standing Standing
	version  mirror.Version
	created  int64
	// madeFor is shared by all the entries of a namespace.
	madeFor unique.Handle[types.UID]
}

func (e entry) isMadeFor(uid types.UID) bool {
	return e.standing.isOurs() && e.madeFor == unique.Make(uid)
}

// summary carries an entry through a reflector, which needs the object's key.
type summary struct {
	metav1.ObjectMeta
	entry
}

// ledger is the cache of the objects of one kind and name. It hears both from the watch and from
// our own writes, and believes whichever is newer, so a lagging watch causes no second write.
type ledger struct {
	name    string
	judge   func(metav1.Object) Standing
	changed func(namespace string)
	// outdated asks for a new list, because the judge has changed its mind.
	outdated chan struct{}

	mu      sync.RWMutex
	entries map[string]entry
	watched mirror.Version
	synced  bool
}

var _ cache.TransformingStore = (*ledger)(nil)

func (l *ledger) get(namespace string) entry {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.entries[namespace]
}

func (l *ledger) judgeAnew() {
	select {
	case l.outdated <- struct{}{}:
	default:
	}
}

// saw notes an object that a request returned, unless the watch is already past it.
func (l *ledger) saw(object metav1.Object) Standing {
	seen := l.summarize(object)
	l.mu.Lock()
	defer l.mu.Unlock()
	if seen.version >= max(l.watched, l.entries[seen.Namespace].version) {
		l.entries[seen.Namespace] = seen.entry
	}
	return seen.standing
}

// forget notes that the object is gone, unless a newer one has been heard of.
func (l *ledger) forget(namespace string, version mirror.Version) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[namespace].version <= version {
		delete(l.entries, namespace)
	}
}

func (l *ledger) summarize(item any) *summary {
	if done, ok := item.(*summary); ok {
		return done
	}
	object, _ := item.(metav1.Object)
	return &summary{
		ObjectMeta: metav1.ObjectMeta{Namespace: object.GetNamespace(), Name: object.GetName()},
		entry: entry{
			standing: l.judge(object), version: mirror.VersionOf(object.GetResourceVersion()),
			created: object.GetCreationTimestamp().Unix(), madeFor: unique.Make(madeFor(object)),
		},
	}
}

func (l *ledger) createdAt(namespace string) time.Time {
	if e := l.get(namespace); e.standing != Absent {
		return time.Unix(e.created, 0)
	}
	return time.Time{}
}

// HasSynced reports whether the first list has arrived.
func (l *ledger) HasSynced() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.synced
}

// The rest is what a cache.Reflector calls.

func (l *ledger) Transformer() cache.TransformFunc {
	return func(item any) (any, error) { return l.summarize(item), nil }
}

func (l *ledger) Add(item any) error { return l.Update(item) }

func (l *ledger) Update(item any) error {
	l.hear(l.summarize(item))
	return nil
}

func (l *ledger) Delete(item any) error {
	gone := l.summarize(item)
	gone.standing = Absent
	l.hear(gone)
	return nil
}

func (l *ledger) hear(news *summary) {
	if news.Name != l.name {
		return
	}
	l.mu.Lock()
	before := l.entries[news.Namespace]
	l.watched = max(l.watched, news.version)
	stale := news.version < before.version
	switch {
	case stale:
	case news.standing == Absent:
		delete(l.entries, news.Namespace)
	default:
		l.entries[news.Namespace] = news.entry
	}
	l.mu.Unlock()
	if !stale && matters(before, news.entry) {
		l.changed(news.Namespace)
	}
}

func (l *ledger) Replace(items []any, resourceVersion string) error {
	fresh := make(map[string]entry, len(items))
	for _, item := range items {
		if listed := l.summarize(item); listed.Name == l.name {
			fresh[listed.Namespace] = listed.entry
		}
	}
	l.mu.Lock()
	old := l.entries
	l.entries, l.watched, l.synced = maps.Clone(fresh), mirror.VersionOf(resourceVersion), true
	l.mu.Unlock()

	for namespace, before := range old {
		if matters(before, fresh[namespace]) {
			l.changed(namespace)
		}
	}
	for namespace, after := range fresh {
		if _, known := old[namespace]; !known && matters(entry{}, after) {
			l.changed(namespace)
		}
	}
	return nil
}

func (l *ledger) Resync() error { return nil }

// matters leaves out the echo of our own creation, and edits that change nothing for us.
func matters(before, after entry) bool {
	if before.standing == Absent {
		return after.standing != Absent && after.standing != Sound
	}
	return before.standing != after.standing || before.created != after.created || before.madeFor != after.madeFor
}
