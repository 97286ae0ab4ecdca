package apifilter

import (
	"context"
	"sync"

	"nswatcher/internal/mirror"
)

// Changes tells the shards' cached collections about events from the sidecar's cluster-wide watches. The zero value is usable.
type Changes struct {
	listeners sync.Map // topic → *collection
}

type topic struct{ resource, namespace string }

// Follow forwards a mirror's events to c. Call it before the mirror runs.
func Follow[T mirror.Object](c *Changes, resource string, objects *mirror.Mirror[T]) {
	var none T
	objects.OnChange(func(before, after T) {
		if after == none {
			after = before
		}
		c.note(resource, after.GetNamespace(), after.GetName())
	})
}

func (c *Changes) note(resource, namespace, name string) {
	listener, _ := c.listeners.Load(topic{resource, namespace})
	if objects, found := listener.(*collection); found {
		objects.markStale(name)
	}
}

// listen subscribes until ctx ends. A namespace has one executor, so each topic has one listener.
func (c *Changes) listen(ctx context.Context, about topic, objects *collection) {
	c.listeners.Store(about, objects)
	context.AfterFunc(ctx, func() { c.listeners.CompareAndDelete(about, objects) })
}
