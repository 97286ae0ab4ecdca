package mirror

import (
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
)

// PerNamespace watches a resource's metadata only in the namespaces where that is asked for.
// It is for Secrets and ConfigMaps, which are never watched cluster-wide.
type PerNamespace struct {
	Client   metadata.Interface
	Resource schema.GroupVersionResource
	// Changed is called when an object changes, and when a namespace's first list has arrived.
	Changed func(namespace string)

	mu      sync.Mutex
	watches map[string]namespaceWatch
}

type namespaceWatch struct {
	*Mirror[*metav1.PartialObjectMetadata]
	stop context.CancelFunc
}

// Version returns an object's resourceVersion, which is empty if it does not exist. known is false until the
// namespace's first list has arrived. The first call for a namespace starts its watch, which runs until Stop.
func (p *PerNamespace) Version(namespace, name string) (version string, known bool) {
	watch := p.watch(namespace)
	if object, found := watch.Get(namespace, name); found {
		return object.ResourceVersion, true
	}
	return "", watch.HasSynced()
}

func (p *PerNamespace) watch(namespace string) namespaceWatch {
	p.mu.Lock()
	defer p.mu.Unlock()
	if watch, running := p.watches[namespace]; running {
		return watch
	}
	ctx, stop := context.WithCancel(context.Background()) //nolint:gosec // Stop calls it.
	watch := namespaceWatch{stop: stop, Mirror: Metadata(p.Client, p.Resource, namespace, "", func(o *metav1.PartialObjectMetadata) {
		o.Labels, o.Annotations, o.OwnerReferences = nil, nil, nil
	})}
	watch.OnNamespaceChange(p.Changed)
	go watch.Run(ctx)
	go func() {
		if watch.AwaitSync(ctx) {
			p.Changed(namespace)
		}
	}()
	if p.watches == nil {
		p.watches = map[string]namespaceWatch{}
	}
	p.watches[namespace] = watch
	return watch
}

// Stop ends the watch of a namespace, if there is one.
func (p *PerNamespace) Stop(namespace string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if watch, running := p.watches[namespace]; running {
		watch.stop()
		delete(p.watches, namespace)
	}
}
